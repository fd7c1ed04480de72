openapi: 3.1.0
info:
  title: Landfall controller
  version: "1"
  description: |
    Any replica answers for any node. Readers must tolerate new fields, states and codes.
    Durations are written like `90s` or `12h`. Text that comes from a node is not to be trusted.
    A scoped token gets 403 `not_allowed` for a name outside its `nodes`, for an operation outside its `allow`,
    and for tokens, the CA, forgetting, releasing and readmitting.
  license: {name: Apache-2.0, identifier: Apache-2.0}
security:
  - bearer: []
paths:
  /v1/nodes:
    get:
      operationId: listNodes
      summary: List the nodes, by name
      description: A page that is shorter than `limit` is the last. Pages follow the database's order of names.
      parameters:
        - {name: name, in: query, description: Patterns as for file names., schema: {type: array, items: {type: string}}}
        - {name: state, in: query, schema: {type: array, items: {type: string}}}
        - {name: group, in: query, schema: {type: string}}
        - {name: limit, in: query, description: By default there is none., schema: {type: integer, minimum: 1}}
        - {name: after, in: query, description: The last name of the page before., schema: {type: string}}
      responses:
        "200":
          description: The nodes.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Summary"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: getNode
      summary: Get a node's status
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: forgetNode
      summary: Forget a node and revoke its credentials
      description: Needs nothing from the machine.
      parameters:
        - {name: if_exists, in: query, description: Succeed if there is no such node., schema: {type: boolean}}
      responses:
        "204": {description: The node is forgotten.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/release:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: releaseNode
      summary: Forget a node, unless a newer token has claimed its name
      description: If one has, only the given token is revoked. A node that does not exist counts as forgotten.
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [token_id], additionalProperties: false, properties: {token_id: {type: string}}}
      responses:
        "200":
          description: Which of the two was done.
          content:
            application/json:
              schema: {type: object, required: [forgotten], properties: {forgotten: {type: boolean}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/readmit:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: readmitNode
      summary: Let in the machine that won this name after the backup that was restored
      responses:
        "204": {description: Its next attempt will succeed.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/wait:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: waitForNode
      summary: Wait for a node to settle
      description: |
        Waits while the node does not exist or is `expected`, `starting`, `draining`, `stopped` or `lost`.
        When the time is up the answer is the node as it stands, or 404: test `state`, not the status code.
      parameters:
        - {name: timeout, in: query, schema: {type: string, default: 1m}}
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/boots:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: listBoots
      summary: List a node's last ten boots, latest first
      responses:
        "200":
          description: The boots.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Boot"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/logs:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: getLogs
      summary: Read the output of a step, or of all steps
      description: The node must allow `logs`. A read-only token is not enough.
      parameters:
        - {name: step, in: query, schema: {type: string}}
        - {name: follow, in: query, schema: {type: boolean}}
      responses:
        "200":
          description: The bytes that the step wrote, control characters and all.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/retry:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: retryStep
      summary: Run a step again
      description: The node must allow `repair`.
      requestBody: {$ref: "#/components/requestBodies/Step"}
      responses:
        "204": {description: The node has taken the request.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/skip:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: skipStep
      summary: Accept a step as it is
      description: The node must allow `repair`.
      requestBody: {$ref: "#/components/requestBodies/Step"}
      responses:
        "204": {description: The node has taken the request.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/drain:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: drainNode
      summary: Run teardown, flush and unmount
      description: The node must allow `drain`. The answer comes within 6 s of the timeout, whatever the node does.
      parameters:
        - name: Prefer
          in: header
          description: Answer once the node has accepted. Use it behind a proxy, and then poll getDrain.
          schema: {const: respond-async}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                timeout: {type: string, default: 2m}
                force: {type: boolean, description: End the processes that hold a volume.}
      responses:
        "202":
          description: The node has begun.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Drain"}
        "204": {description: The node has confirmed that it is drained.}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getDrain
      summary: Say how the node's latest drain stands
      parameters:
        - {name: timeout, in: query, description: How long to wait for it to end. By default not at all., schema: {type: string}}
      responses:
        "200":
          description: The drain.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Drain"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/resume:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: resumeNode
      summary: Undo a drain
      description: The node must allow `drain`.
      responses:
        "204": {description: The node is booting again.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/config:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: getConfig
      summary: Get the configuration that the controller holds for a node
      description: 404 if there is none.
      responses:
        "200":
          description: The configuration.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Config"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: setConfig
      summary: Give a node `landfall.steps`, `checks` and `teardown`
      description: |
        The node must exist, and allow `config`. Until its `config_digest` is the new digest it is `starting` with
        the code `config_pending`, or `failed` with `config_refused`. A new token keeps the configuration, and
        forgetting the node deletes it.
      requestBody:
        required: true
        content:
          application/yaml:
            schema: {type: string, description: "UTF-8, up to 128 KiB."}
      responses:
        "200":
          description: It is valid, and stored.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Config"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: clearConfig
      summary: Remove a node's configuration
      responses:
        "204": {description: It has none now.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/streams:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: openStream
      summary: Open a WebSocket for logs, exec, shell or forward
      description: |
        Its binary messages carry the frames that docs/reference/protocol.md describes. The client's first frame is the
        request, with `op` and its fields, and the first answer accepts or refuses it. The stream ends with a
        problem if the token expires or is revoked.
      parameters:
        - {name: Upgrade, in: header, required: true, schema: {const: websocket}}
        - {name: Sec-WebSocket-Protocol, in: header, schema: {const: landfall-stream.1}}
      responses:
        "101": {description: The WebSocket is open.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/groups/{group}/config:
    parameters: [{$ref: "#/components/parameters/Group"}]
    get:
      operationId: getGroupConfig
      summary: Get the configuration that was last set for a group
      description: 404 if there is none.
      responses:
        "200":
          description: The configuration.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/GroupConfig"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: setGroupConfig
      summary: Roll out `landfall.steps`, `checks` and `teardown` to a group
      description: It goes to one member and then to growing batches. The text of a halted rollout lets that go on.
      parameters:
        - {name: force, in: query, description: Give it to all members at once., schema: {type: boolean}}
      requestBody:
        required: true
        content:
          application/yaml:
            schema: {type: string, description: "UTF-8, up to 128 KiB."}
      responses:
        "200":
          description: It is valid, and stored.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/GroupConfig"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: clearGroupConfig
      summary: Remove a group's configuration from all members at once
      responses:
        "204": {description: It has none now.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/groups/{group}/revert:
    parameters: [{$ref: "#/components/parameters/Group"}]
    post:
      operationId: revertGroupConfig
      summary: Put back the last good configuration, or after a complete rollout the one before it
      responses:
        "204": {description: All members are due it.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/groups/{group}/rollout:
    parameters: [{$ref: "#/components/parameters/Group"}]
    get:
      operationId: getRollout
      summary: Say which member has which configuration, and where a rollout stopped
      responses:
        "200":
          description: The rollout.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rollout"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/secrets:
    get:
      operationId: listSecrets
      summary: List the secrets that the token's scope covers, without their values
      responses:
        "200":
          description: The secrets.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Secret"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/secrets/{secret}:
    parameters: [{$ref: "#/components/parameters/Name"}, {$ref: "#/components/parameters/Secret"}]
    get:
      operationId: getNodeSecret
      summary: Describe a node's secret, without its value
      responses:
        "200": {$ref: "#/components/responses/Secret"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: setNodeSecret
      summary: Set a node's secret
      requestBody: {$ref: "#/components/requestBodies/Secret"}
      responses:
        "200": {$ref: "#/components/responses/Secret"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteNodeSecret
      summary: Delete a node's secret
      parameters:
        - {name: force, in: query, description: Delete it although a volume has used it., schema: {type: boolean}}
      responses:
        "204": {description: It is deleted.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/groups/{group}/secrets/{secret}:
    parameters: [{$ref: "#/components/parameters/Group"}, {$ref: "#/components/parameters/Secret"}]
    get:
      operationId: getGroupSecret
      summary: Describe a group's secret, without its value
      responses:
        "200": {$ref: "#/components/responses/Secret"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: setGroupSecret
      summary: Set a group's secret
      requestBody: {$ref: "#/components/requestBodies/Secret"}
      responses:
        "200": {$ref: "#/components/responses/Secret"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteGroupSecret
      summary: Delete a group's secret
      parameters:
        - {name: force, in: query, description: Delete it although a volume has used it., schema: {type: boolean}}
      responses:
        "204": {description: It is deleted.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tokens:
    get:
      operationId: listTokens
      summary: List the tokens, without their secrets
      responses:
        "200":
          description: The tokens, oldest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Token"}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: createToken
      summary: Make a token
      description: A new node token marks the node `expected`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [kind]
              additionalProperties: false
              properties:
                kind: {enum: [node, group, api]}
                name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$", description: Optional for an API token.}
                ttl: {type: string, description: By default 24h for a node token and 8760h for the others.}
                forget_after: {type: string, default: 1h, description: For a group token.}
                read_only: {type: boolean, description: For an API token.}
                nodes: {type: string, description: "Limits an API token to the names that match these patterns, with commas between."}
                allow:
                  description: Limits an API token to these operations. With `nodes` alone it has none.
                  type: array
                  items: {enum: [logs, drain, repair, exec, forward, config, secrets]}
                cloud: {enum: [ec2, gce, azure], description: A group token then serves only machines that this cloud vouches for.}
                account: {type: string, description: "The EC2 account, GCE project or Azure subscription that they must be in."}
                idempotency_key:
                  type: string
                  description: |
                    The same kind, name and key give the same token and change nothing, until that token
                    is revoked or expires unused. Give each machine its own key.
      responses:
        "200": {$ref: "#/components/responses/Token"}
        "201": {$ref: "#/components/responses/Token"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tokens/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getToken
      summary: Get a token, without its secret
      responses:
        "200":
          description: The token.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Token"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: revokeToken
      summary: Revoke a token
      description: The machine that joined with a node token is cut off. Those that joined with a group token stay.
      responses:
        "204": {description: The token is revoked.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ca:
    get:
      operationId: getCA
      summary: List the CAs, and the nodes that have not moved to the newest
      responses:
        "200": {$ref: "#/components/responses/CA"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ca/rotate:
    post:
      operationId: rotateCA
      summary: Make a new CA, to which each node moves by itself
      responses:
        "200": {$ref: "#/components/responses/CA"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ca/retire:
    post:
      operationId: retireCA
      summary: Delete the key of every CA but the newest
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                force: {type: boolean, description: Even if some nodes have not moved.}
      responses:
        "200": {$ref: "#/components/responses/CA"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/backup:
    get:
      operationId: getBackup
      summary: Get a backup
      description: Only on the socket in the data directory, since it holds the CA's key. Every token gets 403.
      responses:
        "200": {description: The backup., content: {application/gzip: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tunnel:
    get:
      operationId: openTunnel
      summary: Open a node's tunnel over WebSocket
      description: The node's credentials are in the TLS inside; see docs/reference/protocol.md.
      security: []
      responses:
        "101": {description: The WebSocket is open.}
        "426": {description: The request is not for a WebSocket.}
  /healthz:
    get:
      operationId: health
      summary: Say whether this replica can admit nodes
      security: []
      responses:
        "200": {description: It can.}
        "503": {description: "Its database does not answer, or takes no writes. It keeps the tunnels that it has."}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      security: []
      responses:
        "200": {description: The metrics. None names a node.}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: "From `landfall-controller token create --api`."}
  parameters:
    Name: {name: name, in: path, required: true, schema: {type: string}}
    Group: {name: group, in: path, required: true, description: "A scoped token must cover `GROUP-*`.", schema: {type: string}}
    Secret: {name: secret, in: path, required: true, schema: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"}}
  requestBodies:
    Secret:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              value: {type: string, contentEncoding: base64, description: 1 byte to 64 KiB.}
              generate: {type: boolean, description: "Make a random value, in place of `value`."}
              keep_value: {type: boolean, description: Leave the value of a secret that exists as it is.}
              any_member: {type: boolean, description: Give it to members that no cloud has vouched for.}
              force: {type: boolean, description: Replace a value that a volume has used.}
    Step:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [step]
            additionalProperties: false
            properties:
              step: {type: string}
  responses:
    Secret:
      description: The secret, without its value.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Secret"}
    Node:
      description: The node.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Node"}
    Token:
      description: The token with its secret; 201 if it is new.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Token"}
    CA:
      description: How far a rotation has come.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/CA"}
    Problem:
      description: |
        400 `invalid`; 401 `token_*`; 403 `read_only`, `not_allowed`; 404 `not_found`; 409 `not_connected`,
        `nodes_not_moved`, `secret_in_use`, `secret_key`; 429 `rate_limited`, for wrong credentials only; 502 `failed`, `unsupported`; 503 `unavailable`; 504 `timed_out`.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
  schemas:
    Problem:
      type: object
      required: [code, reason]
      properties:
        code: {type: string}
        reason: {type: string}
    Condition:
      type: object
      required: [state, since, code, reason]
      properties:
        state: {type: string}
        since: {type: string, format: date-time}
        code: {type: string, description: "Stable, and meant for programs."}
        reason: {type: string}
    Warning:
      type: object
      required: [code, message]
      properties:
        code: {type: string}
        message: {type: string}
    Summary:
      description: |
        `state` is `unconfigured`, `starting`, `ready`, `degraded`, `failed`, `draining` or `drained` as the
        node reports it, or else `expected`, `stopped` or `lost`.
      allOf:
        - $ref: "#/components/schemas/Condition"
        - type: object
          required: [name, connected, last_seen, instance_id, agent_version, warnings]
          properties:
            name: {type: string}
            group: {type: string}
            connected: {type: boolean}
            token_id: {type: string, description: The token that the machine joined with.}
            expected_token_id: {type: string, description: A newer token that is unused.}
            earlier_state: {type: string, description: The state of the machine that is still connected while a newer token is unused.}
            addresses: {type: array, items: {type: string}}
            last_seen: {type: [string, "null"], format: date-time}
            instance_id: {type: string}
            agent_version: {type: string}
            warnings: {type: array, items: {$ref: "#/components/schemas/Warning"}}
    Status:
      description: What `agent status --json` prints.
      allOf:
        - $ref: "#/components/schemas/Condition"
        - type: object
          required: [version, platform, instance_id, volumes, steps, checks, controller, warnings]
          properties:
            version: {type: integer}
            platform: {type: string}
            instance_id: {type: string}
            agent_version: {type: string}
            host_keys: {type: array, items: {type: string}, description: "The public SSH host keys, each as `TYPE BASE64`."}
            addresses: {type: array, items: {type: string}}
            config_digest: {type: string, description: Of the controller's configuration that the node has.}
            user_data_file: {type: string, description: The file that stands in for the user-data.}
            ready_after_ms: {type: integer, description: From power-on until the node was first ready in this boot.}
            chain:
              type: array
              description: The steps and waits that decided that time.
              items:
                properties:
                  kind: {type: string}
                  name: {type: string}
                  start_ms: {type: integer}
                  duration_ms: {type: integer}
            volumes:
              type: [array, "null"]
              items:
                $ref: "#/components/schemas/Condition"
                properties:
                  name: {type: string}
                  device: {type: string}
                  fs: {type: string}
                  uuid: {type: string}
                  path: {type: string}
                  optional: {type: boolean}
                  home: {type: boolean}
            steps:
              type: [array, "null"]
              items:
                $ref: "#/components/schemas/Condition"
                properties:
                  name: {type: string}
                  attempts: {type: integer}
                  duration_ms: {type: integer}
                  background: {type: boolean}
                  log_tail: {type: array, items: {type: string}}
            checks:
              type: [array, "null"]
              items:
                $ref: "#/components/schemas/Condition"
                properties:
                  name: {type: string}
                  log_tail: {type: array, items: {type: string}}
            controller:
              $ref: "#/components/schemas/Condition"
              properties:
                address: {type: string}
            warnings: {type: [array, "null"], items: {$ref: "#/components/schemas/Warning"}}
    Node:
      allOf:
        - $ref: "#/components/schemas/Summary"
        - $ref: "#/components/schemas/Status"
        - type: object
          required: [allow]
          properties:
            allow: {type: array, items: {type: string}}
    Boot:
      type: object
      required: [id, events, status]
      properties:
        id: {type: string}
        booted_at: {type: string, format: date-time, description: "By the node's clock, as are the times in status."}
        ready_after_ms: {type: integer, description: From power-on to ready.}
        events:
          description: The states that the node went through, by the controller's clock.
          type: array
          items: {$ref: "#/components/schemas/Condition"}
        status: {$ref: "#/components/schemas/Status"}
    Token:
      type: object
      required: [id, kind, name, state, created_by, created_at, expires_at]
      properties:
        id: {type: string}
        kind: {enum: [node, group, api]}
        name: {type: string}
        state: {type: string, description: "valid, used, expired or revoked."}
        read_only: {type: boolean}
        nodes: {type: string}
        allow: {type: array, items: {type: string}}
        forget_after: {type: string}
        cloud: {type: string}
        account: {type: string}
        created_by: {type: string}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}
        token: {type: string, description: Only in the answer to createToken.}
    Drain:
      type: object
      required: [state, started_at, deadline]
      properties:
        state: {enum: [running, drained, failed]}
        started_at: {type: string, format: date-time}
        deadline: {type: string, format: date-time, description: When it has stopped running at the latest.}
        problem: {$ref: "#/components/schemas/Problem"}
    Config:
      type: object
      required: [digest, set_by, set_at]
      properties:
        text: {type: string, description: Left out for a token that may not change it.}
        digest: {type: string, description: "SHA-256 of the text, in hex."}
        set_by: {type: string}
        set_at: {type: string, format: date-time}
        warnings: {type: array, items: {type: string}, description: Only in the answer to setConfig.}
    GroupConfig:
      allOf:
        - $ref: "#/components/schemas/Config"
        - type: object
          required: [group, state, good_digest]
          properties:
            group: {type: string}
            state: {enum: [rolling, halted, complete]}
            good_digest: {type: string, description: Of the configuration that new members get. Empty for none.}
            halt:
              type: object
              required: [node, at, code, reason]
              properties:
                node: {type: string}
                at: {type: string, format: date-time}
                code: {type: string}
                reason: {type: string}
    Rollout:
      allOf:
        - $ref: "#/components/schemas/GroupConfig"
        - type: object
          required: [reason, members]
          properties:
            reason: {type: string, description: "What it is waiting for, or why it has halted."}
            members:
              type: array
              items:
                $ref: "#/components/schemas/Condition"
                properties:
                  name: {type: string}
                  digest: {type: string, description: Of the group's configuration that the member is due.}
                  has: {type: boolean, description: Whether its status answers for that.}
                  own: {type: boolean, description: Whether a configuration of its own is merged in.}
    CA:
      type: object
      required: [cas, moved, not_moved]
      properties:
        cas:
          description: Oldest first.
          type: array
          items:
            type: object
            required: [fingerprint, created_at, retired]
            properties:
              fingerprint: {type: string}
              created_at: {type: string, format: date-time}
              retired: {type: boolean}
        moved: {type: integer}
        not_moved:
          type: array
          items:
            type: object
            required: [name, state, connected, ca]
            properties:
              name: {type: string}
              state: {type: string}
              connected: {type: boolean}
              ca: {type: string}
    Secret:
      type: object
      required: [kind, owner, name, any_member, set_by, set_at]
      properties:
        kind: {enum: [node, group]}
        owner: {type: string, description: The name of the node or the group.}
        name: {type: string}
        any_member: {type: boolean}
        set_by: {type: string}
        set_at: {type: string, format: date-time, description: When the value last changed.}
        volume:
          description: The first time that a node took the value as a volume's key.
          type: object
          properties:
            node: {type: string}
            at: {type: string, format: date-time}
