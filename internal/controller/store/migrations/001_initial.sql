-- The same statements serve SQLite and PostgreSQL. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE authority (
    id          INTEGER PRIMARY KEY,
    certificate TEXT NOT NULL,
    private_key TEXT NOT NULL
);

CREATE TABLE tokens (
    id              TEXT PRIMARY KEY,
    kind            TEXT NOT NULL,
    name            TEXT NOT NULL,
    serial          BIGINT NOT NULL,
    secret_hash     TEXT NOT NULL,
    request_hash    TEXT NOT NULL,
    bound_key       TEXT NOT NULL,
    read_only       BOOLEAN NOT NULL,
    forget_after_ms BIGINT NOT NULL,
    created_by      TEXT NOT NULL,
    created_at      BIGINT NOT NULL,
    expires_at      BIGINT NOT NULL,
    revoked         BOOLEAN NOT NULL
);
CREATE INDEX tokens_by_name ON tokens (kind, name);

-- Keys of forgotten nodes, which their group's token must not let back in.
CREATE TABLE bans (
    token_id TEXT NOT NULL,
    node_key TEXT NOT NULL,
    PRIMARY KEY (token_id, node_key)
);

CREATE TABLE replicas (
    id         TEXT PRIMARY KEY,
    address    TEXT NOT NULL,
    seen_at    BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE nodes (
    name            TEXT PRIMARY KEY,
    token_id        TEXT NOT NULL,
    session         TEXT NOT NULL,
    replica         TEXT NOT NULL,
    last_seen       BIGINT NOT NULL,
    forget_after_ms BIGINT NOT NULL,
    record          TEXT NOT NULL
);
CREATE INDEX nodes_by_replica ON nodes (replica, session, name);

CREATE TABLE boots (
    node   TEXT NOT NULL,
    id     TEXT NOT NULL,
    serial BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (node, id)
);
