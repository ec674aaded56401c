users:
  - {email: owner@example.com, role: owner}
  - {email: member@example.com}

servers:
  expenses:
    id: expenses # fixes the address of the keys, which backend.py trusts
    command: python3
    args: [server.py]
    env: {BACKEND_URL: "http://127.0.0.1:8751"}
    review: first_seen
    identity:
      audience: https://expenses.internal
