-- What a new space starts with. It stands in for the tracker and the mail
-- service that a real workspace would be connected to. ?1 is the space.

INSERT INTO boards (space, name) VALUES (?1, 'Launch');
INSERT INTO tasks (board, title, status, labels) VALUES
    ((SELECT max(id) FROM boards), 'Write the release notes', 'doing', '["docs"]'),
    ((SELECT max(id) FROM boards), 'Check the pricing page', 'todo', '["web"]');

INSERT INTO boards (space, name, origin, read_only) VALUES (?1, 'Engineering', 'Jira', TRUE);
INSERT INTO tasks (board, origin_key, title, labels) VALUES ((SELECT max(id) FROM boards), 'ENG-17', 'Exports time out on large accounts', '["bug"]');

INSERT INTO documents (space, latest) VALUES (?1, 1);
INSERT INTO revisions (document, number, title, body) VALUES ((SELECT max(id) FROM documents), 1, 'Release notes', 'Exports are now resumable.');

INSERT INTO contacts (space, name, email) VALUES (?1, 'Example Ltd billing', 'billing@example.com');
INSERT INTO conversations (contact, subject) VALUES ((SELECT max(id) FROM contacts), 'Invoice for March');
INSERT INTO messages (conversation, kind, text) VALUES ((SELECT max(id) FROM conversations), 'received', 'Could you send the March invoice again?');
