-- Sealed letters on their way to the replica that holds a call. They live for seconds.
CREATE TABLE letters (
    sender     TEXT   NOT NULL,
    seq        BIGINT NOT NULL,
    owner      TEXT   NOT NULL,
    topic      TEXT   NOT NULL,
    body       TEXT   NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (sender, seq)
);
CREATE INDEX letters_by_expiry ON letters (expires_at);

-- What a client of the handshake era asked its session to remember.
CREATE TABLE session_settings (
    owner      TEXT   NOT NULL,
    session    TEXT   NOT NULL,
    name       TEXT   NOT NULL,
    value      TEXT   NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (owner, session, name)
);
CREATE INDEX session_settings_by_expiry ON session_settings (expires_at);
