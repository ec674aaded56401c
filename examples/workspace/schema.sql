-- "space" is a team's id, or the id of a person who works in no team. Rows
-- without it belong to the space of their parent. "author" is the person that
-- an agent acted for, and "agent" is that agent.

CREATE TABLE IF NOT EXISTS spaces (id TEXT PRIMARY KEY);

CREATE TABLE IF NOT EXISTS boards (
    id        INTEGER PRIMARY KEY,
    space     TEXT    NOT NULL,
    name      TEXT    NOT NULL,
    origin    TEXT    NOT NULL DEFAULT 'workspace', -- or the tracker that it mirrors
    read_only BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX IF NOT EXISTS boards_space ON boards (space);

CREATE TABLE IF NOT EXISTS tasks (
    id          INTEGER PRIMARY KEY,
    board       INTEGER NOT NULL REFERENCES boards,
    origin_key  TEXT    NOT NULL DEFAULT '', -- its name in the tracker
    title       TEXT    NOT NULL,
    description TEXT    NOT NULL DEFAULT '',
    status      TEXT    NOT NULL DEFAULT 'todo',
    labels      TEXT    NOT NULL DEFAULT '[]',
    author      TEXT    NOT NULL DEFAULT '',
    agent       TEXT    NOT NULL DEFAULT ''
);
CREATE INDEX IF NOT EXISTS tasks_board ON tasks (board);

CREATE TABLE IF NOT EXISTS comments (
    id     INTEGER PRIMARY KEY,
    task   INTEGER NOT NULL REFERENCES tasks,
    text   TEXT    NOT NULL,
    author TEXT    NOT NULL,
    agent  TEXT    NOT NULL,
    at     TEXT    NOT NULL DEFAULT (strftime('%FT%TZ'))
);
CREATE INDEX IF NOT EXISTS comments_task ON comments (task);

CREATE TABLE IF NOT EXISTS checklist (
    id   INTEGER PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES tasks,
    text TEXT    NOT NULL,
    done BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX IF NOT EXISTS checklist_task ON checklist (task);

CREATE TABLE IF NOT EXISTS documents (
    id        INTEGER PRIMARY KEY,
    space     TEXT    NOT NULL,
    latest    INTEGER NOT NULL DEFAULT 0,
    published INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS documents_space ON documents (space);

-- A revision's text never changes, so approving its number approves its text.
CREATE TABLE IF NOT EXISTS revisions (
    document INTEGER NOT NULL REFERENCES documents,
    number   INTEGER NOT NULL,
    title    TEXT    NOT NULL,
    body     TEXT    NOT NULL,
    author   TEXT    NOT NULL DEFAULT '',
    agent    TEXT    NOT NULL DEFAULT '',
    at       TEXT    NOT NULL DEFAULT (strftime('%FT%TZ')),
    approval TEXT    NOT NULL DEFAULT '',
    approver TEXT    NOT NULL DEFAULT '',
    PRIMARY KEY (document, number)
);

CREATE TABLE IF NOT EXISTS contacts (
    id    INTEGER PRIMARY KEY,
    space TEXT NOT NULL,
    name  TEXT NOT NULL,
    email TEXT NOT NULL COLLATE NOCASE,
    UNIQUE (space, email)
);

CREATE TABLE IF NOT EXISTS conversations (
    id       INTEGER PRIMARY KEY,
    contact  INTEGER NOT NULL REFERENCES contacts,
    subject  TEXT    NOT NULL,
    assignee TEXT    NOT NULL DEFAULT '',
    closed   BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX IF NOT EXISTS conversations_contact ON conversations (contact);

CREATE TABLE IF NOT EXISTS messages (
    id           INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations,
    kind         TEXT    NOT NULL, -- received, sent or note
    text         TEXT    NOT NULL,
    author       TEXT    NOT NULL DEFAULT '',
    agent        TEXT    NOT NULL DEFAULT '',
    at           TEXT    NOT NULL DEFAULT (strftime('%FT%TZ'))
);
CREATE INDEX IF NOT EXISTS messages_conversation ON messages (conversation);

-- Drafts only: nothing here can send one.
CREATE TABLE IF NOT EXISTS mailings (
    id       INTEGER PRIMARY KEY,
    space    TEXT NOT NULL,
    subject  TEXT NOT NULL,
    body     TEXT NOT NULL,
    contacts TEXT NOT NULL,
    author   TEXT NOT NULL,
    agent    TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS mailings_space ON mailings (space);
