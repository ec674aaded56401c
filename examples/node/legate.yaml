users:
  - {email: owner@example.com, role: owner}
  - {email: member@example.com}

servers:
  notes:
    id: notes # the mcp_server_id that server.ts expects
    url: http://127.0.0.1:8752/mcp
    review: first_seen
    accept: [authenticated, external]
    identity: {carrier: header}
