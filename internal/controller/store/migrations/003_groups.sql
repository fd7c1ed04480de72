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

-- kind is node or group, and owner its name. A secret outlives both.
CREATE TABLE secrets (
    kind   TEXT NOT NULL,
    owner  TEXT NOT NULL,
    name   TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (kind, owner, name)
);

-- One row: the ID of the key that the secrets are sealed with, and a count of their changes.
CREATE TABLE sealing (
    id       INTEGER PRIMARY KEY,
    key_id   TEXT NOT NULL,
    revision BIGINT NOT NULL
);

-- The cloud, and the account in it, that must vouch for each machine of a group token. Empty means none.
ALTER TABLE tokens ADD COLUMN cloud TEXT NOT NULL DEFAULT '';
ALTER TABLE tokens ADD COLUMN account TEXT NOT NULL DEFAULT '';

-- The first key of each member that a cloud has vouched for. It outlives the node.
CREATE TABLE vouchers (
    name        TEXT PRIMARY KEY,
    cloud       TEXT NOT NULL,
    account     TEXT NOT NULL,
    instance_id TEXT NOT NULL,
    node_key    TEXT NOT NULL,
    released_at BIGINT NOT NULL
);
CREATE INDEX vouchers_by_key ON vouchers (node_key);
