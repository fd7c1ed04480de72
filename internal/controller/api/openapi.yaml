openapi: 3.1.0
info:
  title: Landfall controller
  version: "1"
  description: |
    Any replica answers for any node. Readers must tolerate new fields, states and codes.
    Durations are written like `90s` or `12h`. Text that comes from a node is not to be trusted.
  license: {name: Apache-2.0, identifier: Apache-2.0}
security:
  - bearer: []
paths:
  /v1/nodes:
    get:
      operationId: listNodes
      summary: List the nodes, by name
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
        "204": {description: The node has confirmed that it is drained.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/nodes/{name}/streams:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: openStream
      summary: Open a stream for logs, exec or forward
      description: After the 101 the connection carries the frames that docs/protocol.md describes.
      parameters:
        - {name: Upgrade, in: header, required: true, schema: {const: landfall-stream/1}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [op]
              properties:
                op: {enum: [logs, exec, forward]}
                step: {type: string}
                follow: {type: boolean}
                argv: {type: array, items: {type: string}}
                port: {type: integer}
      responses:
        "101": {description: The node has accepted.}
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
    delete:
      operationId: revokeToken
      summary: Revoke a token
      description: The machine that joined with a node token is cut off. Those that joined with a group token stay.
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      responses:
        "204": {description: The token is revoked.}
        default: {$ref: "#/components/responses/Problem"}
  /healthz:
    get:
      operationId: health
      summary: Say whether this replica can admit nodes
      security: []
      responses:
        "200": {description: It can.}
        "503": {description: Its database does not answer. It keeps the tunnels that it has.}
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
  requestBodies:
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
    Problem:
      description: |
        400 `invalid`; 401 `token_*`; 403 `read_only`, `not_allowed`; 404 `not_found`; 409 `not_connected`;
        502 `failed`, `unsupported`; 503 `unavailable`; 504 `timed_out`.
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
        forget_after: {type: string}
        created_by: {type: string}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}
        token: {type: string, description: Only in the answer to createToken.}
