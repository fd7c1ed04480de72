-- +goose Up

-- A node's group is the name of the group token that it joined with.
CREATE INDEX nodes_by_token ON nodes (token_id);

-- digest is of the last good configuration, and next_digest of the one that is being
-- rolled out. Each is empty for none.
CREATE TABLE group_configs (
    name        TEXT PRIMARY KEY,
    digest      TEXT NOT NULL,
    next_digest TEXT NOT NULL,
    changed_at  BIGINT NOT NULL,
    rolling     BOOLEAN NOT NULL,
    record      TEXT NOT NULL
);

-- The members that a rollout has come to.
CREATE TABLE turns (
    node       TEXT NOT NULL,
    group_name TEXT NOT NULL,
    began_at   BIGINT NOT NULL,
    passed     BOOLEAN NOT NULL,
    PRIMARY KEY (node, group_name)
);

-- The nodes that the webhook was last told are failed, degraded or lost.
CREATE TABLE alarms (
    node       TEXT PRIMARY KEY,
    group_name TEXT NOT NULL,
    state      TEXT NOT NULL
);

-- What the webhook has yet to take.
CREATE TABLE alerts (
    serial     BIGINT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    body       TEXT NOT NULL
);

-- Work that one replica does for all, for as long as its lease holds.
CREATE TABLE duties (
    name    TEXT PRIMARY KEY,
    replica TEXT NOT NULL
);
