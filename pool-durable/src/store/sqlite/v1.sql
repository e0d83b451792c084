CREATE TABLE durable_schema (version INTEGER NOT NULL) STRICT;
INSERT INTO durable_schema VALUES (1);

-- Times are milliseconds since 1970.
CREATE TABLE durable_tasks (
    id         INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, even after pruning
    state      TEXT NOT NULL,
    state_at   INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    priority   INTEGER NOT NULL,
    token      INTEGER NOT NULL DEFAULT 0,
    attempts   INTEGER NOT NULL DEFAULT 0,
    crashes    INTEGER NOT NULL DEFAULT 0,
    owner      INTEGER,                           -- set exactly while the state is 'running'
    kind       TEXT NOT NULL,
    key        TEXT,
    payload    TEXT NOT NULL,
    output     TEXT,
    errors     TEXT
) STRICT;

CREATE INDEX durable_tasks_ready ON durable_tasks (kind, priority DESC) WHERE state = 'ready';
CREATE INDEX durable_tasks_state ON durable_tasks (state, state_at) WHERE state <> 'ready';
CREATE INDEX durable_tasks_interrupted ON durable_tasks (crashes DESC) WHERE state = 'interrupted';
CREATE UNIQUE INDEX durable_tasks_key ON durable_tasks (kind, key) WHERE key IS NOT NULL;

CREATE TABLE durable_owners (
    id      INTEGER PRIMARY KEY,
    name    TEXT NOT NULL,
    seen_at INTEGER NOT NULL,
    lease   INTEGER NOT NULL
) STRICT;
