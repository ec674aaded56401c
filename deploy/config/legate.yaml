# The configuration that compose.yaml mounts. Add users, servers and policies here.
database: ${DATABASE_URL}
log: {format: json}
metrics: {listen: "0.0.0.0:9464"} # not published: only the Compose network reaches it
