openapi: 3.0.3
info:
  title: Outfuse
  version: "1"
  license: { name: Apache-2.0 }
  description: |
    What an outbox is doing, and an operator's orders to it. An order reaches every process that shares the store.

    Without the token, a reply has names, counts and states, and lacks each field that is marked "Private".
    Showing a message and every POST need the bearer token, and are logged. A wrong token is refused, except
    by health, the metrics and the session. An application may put its own authoriser in place of the token:
    whoever it lets read sees the private fields too, and others see only health's status.

    Over loopback, a request without the token is refused unless its `Host` is one that the server knows as its own.

    A request has 30 seconds, and 64 KiB of body. A field or parameter that is unknown or repeated is refused,
    and so is a field that narrows an action and is null or an empty string.
    Later versions may add fields to replies.
servers:
  - url: ..
paths:
  /healthz:
    get:
      operationId: health
      security: [{}, { token: [] }]
      summary: Check the health
      description: No breaker makes it fail. Those whom an authoriser refuses, or whose `Host` is foreign, get only the status.
      responses:
        "200":
          description: It is ok, or degraded.
          content: { application/json: { schema: { $ref: "#/components/schemas/Health" } } }
        "503":
          description: The store is down, or this process's sweeper or consumer is.
          content: { application/json: { schema: { $ref: "#/components/schemas/Health" } } }
  /metrics:
    get:
      operationId: metrics
      summary: Scrape the metrics
      responses:
        "200":
          description: The metrics, for Prometheus.
          content: { text/plain: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /api/openapi.yaml:
    get:
      operationId: describe
      summary: Get this file
      responses:
        "200":
          description: This file.
          content: { application/yaml: { schema: { type: object } } }
  /api/session:
    get:
      operationId: session
      summary: Ask what this request's credentials allow
      security: [{}, { token: [] }]
      responses:
        "200":
          description: What they allow.
          content: { application/json: { schema: { $ref: "#/components/schemas/Session" } } }
  /api/status:
    get:
      operationId: status
      security: [{}, { token: [] }]
      summary: Get each backlog and breaker
      responses:
        "200":
          description: Whatever has messages, a process at work, recent traffic, a reservation, or a breaker that isn't closed.
          content: { application/json: { schema: { $ref: "#/components/schemas/Status" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/traffic:
    get:
      operationId: traffic
      security: [{}, { token: [] }]
      summary: Get the traffic of the last five minutes
      responses:
        "200":
          description: The sum of all processes. Each reports its failing and its busiest topics, up to 64 KiB.
          content: { application/json: { schema: { $ref: "#/components/schemas/Traffic" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/transitions:
    get:
      operationId: transitions
      security: [{}, { token: [] }]
      summary: List the breakers' latest transitions
      responses:
        "200":
          description: The last 64, newest first. Of an outage's failed trials, only the last is kept.
          content:
            application/json:
              schema:
                type: object
                required: [transitions]
                properties:
                  transitions: { type: array, items: { $ref: "#/components/schemas/Transition" } }
        default: { $ref: "#/components/responses/Error" }
  /api/trip:
    post:
      operationId: trip
      summary: Open a breaker for one cooldown
      security: [{ token: [] }]
      requestBody: { $ref: "#/components/requestBodies/Stop" }
      responses:
        "200": { $ref: "#/components/responses/Breaker" }
        default: { $ref: "#/components/responses/Error" }
  /api/hold:
    post:
      operationId: hold
      summary: Stop a topic, dependency or subscription until it is reset
      security: [{ token: [] }]
      requestBody: { $ref: "#/components/requestBodies/Stop" }
      responses:
        "200": { $ref: "#/components/responses/Breaker" }
        default: { $ref: "#/components/responses/Error" }
  /api/reset:
    post:
      operationId: reset
      summary: Close a breaker, whether tripped or held
      security: [{ token: [] }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                kind: { $ref: "#/components/schemas/Kind" }
                name: { type: string }
                if_breaker: { $ref: "#/components/schemas/IfBreaker" }
                if_since: { $ref: "#/components/schemas/IfSince" }
      responses:
        "200": { $ref: "#/components/responses/Breaker" }
        default: { $ref: "#/components/responses/Error" }
  /api/skip:
    post:
      operationId: skip
      summary: Set aside a message that holds up its key
      description: |
        With a topic, it makes a dead letter of the key's first pending message, or of the one with the id.
        With a subscription and an id, it quarantines that message so that it no longer blocks its key: at once if it is
        on the shelf, and otherwise in place of its next try.
      security: [{ token: [] }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                topic: { type: string }
                key: { type: string }
                id: { type: string }
                subscription: { type: string }
                if_since: { type: string, format: date-time, description: "With an id, the `since` of its blocked or parked key in the status, or of its letter. If that block is over, the reply is 412." }
      responses:
        "200":
          description: The message's id.
          content:
            application/json:
              schema: { type: object, required: [id], properties: { id: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /api/purge:
    post:
      operationId: purge
      summary: Delete a topic's pending messages for good
      description: |
        A dry run counts the whole backlog. Pass on its `through` to spare what is added afterwards,
        and repeat the request for as long as `more` is true. Scheduled messages are spared.
      security: [{ token: [] }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [topic]
              properties:
                topic: { type: string }
                through: { type: string, description: From an earlier reply. }
                if_count: { type: integer, minimum: 1, description: "For the first request, the dry run's `count`. If more now lie within `through`, the reply is 412." }
                limit: { $ref: "#/components/schemas/BulkLimit" }
                dry_run: { type: boolean }
      responses:
        "200":
          description: How many were deleted, or would be.
          content:
            application/json:
              schema:
                type: object
                required: [count, through, more]
                properties:
                  count: { type: integer }
                  through: { type: string, description: The end of the backlog. }
                  more: { type: boolean, description: It stopped at the limit. }
        default: { $ref: "#/components/responses/Error" }
  /api/dead:
    get:
      operationId: list
      security: [{}, { token: [] }]
      summary: List dead letters, oldest first
      parameters:
        - { in: query, name: state, description: Dead and quarantined by default., schema: { type: array, items: { $ref: "#/components/schemas/ShelfState" } } }
        - { in: query, name: id, description: Needs the token., schema: { type: string } }
        - { in: query, name: topic, schema: { type: string } }
        - { in: query, name: subscription, schema: { type: string } }
        - { in: query, name: reason, schema: { type: string } }
        - { in: query, name: since, schema: { type: string, format: date-time } }
        - { in: query, name: after, description: "The `next` of the page before. Needs the token.", schema: { type: string } }
        - { in: query, name: limit, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
      responses:
        "200":
          description: A page, without bodies and headers.
          content:
            application/json:
              schema:
                type: object
                required: [messages, more]
                properties:
                  messages: { type: array, items: { $ref: "#/components/schemas/Summary" } }
                  next: { type: string, description: Private. Absent on the last page. }
                  more: { type: boolean, description: There is another page. }
        default: { $ref: "#/components/responses/Error" }
  /api/dead/{shelf_id}:
    get:
      operationId: show
      summary: Show a whole message
      security: [{ token: [] }]
      parameters:
        - { in: path, name: shelf_id, required: true, schema: { type: string } }
      responses:
        "200":
          description: The message.
          content: { application/json: { schema: { $ref: "#/components/schemas/Details" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/dead/replay:
    post:
      operationId: replay
      summary: Give messages a fresh start, with their own ids
      description: A consumer's message keeps its place in its key. One that is waiting, or that a handler has now, is left out.
      security: [{ token: [] }]
      requestBody: { $ref: "#/components/requestBodies/Bulk" }
      responses:
        "200": { $ref: "#/components/responses/Bulk" }
        default: { $ref: "#/components/responses/Error" }
  /api/dead/drop:
    post:
      operationId: drop
      summary: Delete messages for good
      description: It spares the dead letters that a consumer will retry, and the messages that are waiting, unless `states`, `id` or `shelf_ids` is given.
      security: [{ token: [] }]
      requestBody: { $ref: "#/components/requestBodies/Bulk" }
      responses:
        "200": { $ref: "#/components/responses/Bulk" }
        default: { $ref: "#/components/responses/Error" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer }

  requestBodies:
    Stop:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [name]
            properties:
              kind: { $ref: "#/components/schemas/Kind" }
              name: { type: string }
              reason: { type: string, description: For the status to show. }
              if_breaker: { $ref: "#/components/schemas/IfBreaker" }
              if_since: { $ref: "#/components/schemas/IfSince" }
    Bulk:
      required: true
      description: |
        It selects the messages that match every field, and needs one of the first seven.
        While `more` is true, go on with the reply's `last` as `after`.

        To touch only what someone has agreed to, make a dry run with `batches`. Then send the selection once for each
        batch, with that batch's fields added.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              shelf_ids: { type: array, maxItems: 100, items: { type: string } }
              id: { type: string }
              topic: { type: string }
              subscription: { type: string }
              reason: { type: string }
              since: { type: string, format: date-time }
              all: { type: boolean }
              states: { type: array, description: Dead and quarantined by default., items: { $ref: "#/components/schemas/ShelfState" } }
              until: { type: string, format: date-time }
              after: { type: string }
              through: { type: string }
              only: { type: string, description: From a batch. }
              limit: { $ref: "#/components/schemas/BulkLimit" }
              dry_run: { type: boolean }
              batches: { type: boolean, description: Asks a dry run for its batches. }

  responses:
    Breaker:
      description: The breaker after the order, and what it was before. Any name has one, so a misspelt one was closed.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Breaker"
              - { type: object, required: [was], properties: { was: { $ref: "#/components/schemas/BreakerState" } } }
    Bulk:
      description: How many messages were changed, or would be.
      content:
        application/json:
          schema:
            type: object
            required: [count, more]
            properties:
              count: { type: integer }
              last: { type: string, description: The shelf id of the last that was selected. }
              until: { type: string, format: date-time, description: The latest time at which one of them was set aside. }
              more: { type: boolean, description: More match beyond the limit. }
              batches:
                type: array
                description: Each names up to 1,000 of the messages counted, as they are now.
                items:
                  type: object
                  required: [through, only]
                  properties:
                    after: { type: string }
                    through: { type: string }
                    only: { type: string }
    Error:
      description: |
        400: the request is wrong. 401: the token is missing or wrong. 403: it isn't allowed, comes from another origin, or names a foreign host.
        404: there is no such message. 409: a held breaker can't be tripped. 412: an `if_` field no longer holds, and nothing was done.
        413: the body is too large. 415: it isn't JSON.
        503: the store failed or time ran out, and an action on many messages may be partly done. The cause is private.
      content:
        application/json:
          schema: { type: object, required: [error], properties: { error: { type: string } } }

  schemas:
    Kind: { type: string, enum: [topic, dependency, subscription], default: topic }
    BreakerState: { type: string, enum: [closed, open, half-open, held] }
    ShelfState: { type: string, enum: [dead, quarantined, waiting, scheduled, dispatched] }
    IfBreaker:
      type: string
      enum: [closed, open, half-open, held]
      description: |
        The `breaker` that the operator saw in the status. If it has been held, tripped or closed since,
        the reply is 412. The trials of one outage are no change.
    IfSince: { type: string, format: date-time, description: "The `since` that went with `if_breaker`, unless it had none." }
    BulkLimit: { type: integer, minimum: 1, maximum: 100000, default: 10000 }
    Capped: { type: boolean, description: "Counting stopped early, so there may be more." }
    Time: { type: string, format: date-time }
    Private: { type: string, description: Private. }
    Names: { type: array, items: { type: string } }

    Health:
      type: object
      required: [status]
      properties:
        status: { type: string, enum: [ok, degraded, down] }
        tripped_topics: { $ref: "#/components/schemas/Names" }
        open_dependencies: { $ref: "#/components/schemas/Names" }
        paused_subscriptions: { $ref: "#/components/schemas/Names" }
        blocked_topics: { $ref: "#/components/schemas/Names" }
        blocked_subscriptions: { $ref: "#/components/schemas/Names" }
        paused_topics: { $ref: "#/components/schemas/Names" }
        problems: { type: array, description: "Other causes, for people to read. Only with the token do they quote errors.", items: { type: string } }
    Session:
      type: object
      required: [allowed, takes_token, anonymous]
      properties:
        allowed: { type: array, items: { type: string, enum: [read, show, trip, hold, reset, skip, purge, replay, drop] } }
        takes_token: { type: boolean }
        anonymous: { type: boolean, description: "It gets replies without the private fields, and `allowed` is empty." }
    Status:
      type: object
      required: [now, topics, dependencies, subscriptions, sweepers]
      properties:
        now: { $ref: "#/components/schemas/Time" }
        topics: { type: array, items: { $ref: "#/components/schemas/Topic" } }
        dependencies: { type: array, items: { $ref: "#/components/schemas/Dependency" } }
        subscriptions: { type: array, items: { $ref: "#/components/schemas/Subscription" } }
        sweepers: { type: array, items: { $ref: "#/components/schemas/Sweeper" } }
        parked_keys: { type: array, description: "Up to 1,000: those behind a quarantined message first, and oldest first.", items: { $ref: "#/components/schemas/ParkedKey" } }
        breakers_error: { type: string, description: "The breakers could not be read, and are shown as last known. Only with the token does it quote the error." }
    Breaker:
      type: object
      required: [breaker]
      properties:
        breaker: { $ref: "#/components/schemas/BreakerState" }
        since: { type: string, format: date-time, description: When it was last closed. }
        next_trial: { type: string, format: date-time, description: "Absent while held, and after an operator's trip." }
        trips: { type: integer, description: How often it has opened since. }
        last_error: { type: string, description: "Private. The last error, or the operator's reason." }
    Topic:
      allOf:
        - $ref: "#/components/schemas/Breaker"
        - type: object
          required: [topic, pending, oldest_seconds, scheduled, dead]
          properties:
            topic: { type: string }
            pending: { type: integer }
            oldest_seconds: { type: number }
            scheduled: { type: integer }
            dead: { type: integer }
            pending_capped: { $ref: "#/components/schemas/Capped" }
            scheduled_capped: { $ref: "#/components/schemas/Capped" }
            dead_capped: { $ref: "#/components/schemas/Capped" }
            owner: { type: string, description: The sweeper that has its lease. }
            reserved_for: { type: string, description: "The subscription that reads it from the store. Sweepers leave it alone." }
            paused_until: { type: string, format: date-time, description: "The end of its destination's Retry-After." }
            blocked: { type: integer, description: "How many keys are blocked. `blocked_keys` lists up to 1,000 of them." }
            blocked_keys: { type: array, items: { $ref: "#/components/schemas/BlockedKey" } }
    BlockedKey:
      type: object
      required: [failures, charged, since]
      properties:
        key: { $ref: "#/components/schemas/Private" }
        id: { $ref: "#/components/schemas/Private" }
        failures: { type: integer }
        charged: { type: integer, description: The failures that count toward a dead letter. }
        since: { $ref: "#/components/schemas/Time" }
        next_retry: { $ref: "#/components/schemas/Time" }
        last_error: { $ref: "#/components/schemas/Private" }
    ParkedKey:
      type: object
      description: A consumer's message for which the later ones of its key wait. A dead one is listed only if some are behind it.
      required: [subscription, state, since, behind]
      properties:
        subscription: { type: string }
        topic: { $ref: "#/components/schemas/Private" }
        key: { $ref: "#/components/schemas/Private" }
        id: { $ref: "#/components/schemas/Private" }
        state: { $ref: "#/components/schemas/ShelfState" }
        since: { $ref: "#/components/schemas/Time" }
        next_retry: { $ref: "#/components/schemas/Time" }
        last_error: { $ref: "#/components/schemas/Private" }
        behind: { type: integer, description: "How many wait for it, on the shelf or in the queue of a reserved topic." }
        behind_capped: { $ref: "#/components/schemas/Capped" }
    Dependency:
      allOf:
        - $ref: "#/components/schemas/Breaker"
        - type: object
          required: [dependency]
          properties:
            dependency: { type: string }
    Subscription:
      allOf:
        - $ref: "#/components/schemas/Breaker"
        - type: object
          required: [subscription, dead, quarantined, waiting]
          properties:
            subscription: { type: string }
            dead: { type: integer, description: These wait for a retry. }
            quarantined: { type: integer, description: These wait for an operator. }
            waiting: { type: integer, description: These wait behind an earlier message of their key. }
            blocked: { type: integer, description: How many keys a quarantined message blocks. }
            dead_capped: { $ref: "#/components/schemas/Capped" }
            quarantined_capped: { $ref: "#/components/schemas/Capped" }
            waiting_capped: { $ref: "#/components/schemas/Capped" }
            blocked_capped: { $ref: "#/components/schemas/Capped" }
    Sweeper:
      type: object
      required: [sweeper, topics]
      properties:
        sweeper: { type: string }
        topics: { type: integer, description: How many leases it holds. }
    Traffic:
      type: object
      required: [step_seconds, until, lines]
      properties:
        step_seconds: { type: number }
        until: { type: string, format: date-time, description: The end of the last step. }
        lines:
          type: array
          items:
            type: object
            required: [kind, name, succeeded, failed]
            properties:
              kind: { $ref: "#/components/schemas/Kind" }
              name: { type: string }
              succeeded: { type: array, description: "A count for each step, oldest first.", items: { type: integer } }
              failed: { type: array, items: { type: integer } }
              last_error: { $ref: "#/components/schemas/Private" }
              failed_at: { $ref: "#/components/schemas/Time" }
    Transition:
      type: object
      required: [at, kind, name, from, to]
      properties:
        at: { $ref: "#/components/schemas/Time" }
        kind: { $ref: "#/components/schemas/Kind" }
        name: { type: string }
        from: { $ref: "#/components/schemas/BreakerState" }
        to: { $ref: "#/components/schemas/BreakerState" }
        cause: { $ref: "#/components/schemas/Private" }
        by: { type: string, description: Private. The operator who ordered it. }
    Summary:
      type: object
      required: [topic, state, reason, attempts, created_at, since]
      properties:
        shelf_id: { type: string, description: "Private. Unique, which an id need not be." }
        id: { $ref: "#/components/schemas/Private" }
        topic: { type: string }
        key: { $ref: "#/components/schemas/Private" }
        type: { $ref: "#/components/schemas/Private" }
        content_type: { $ref: "#/components/schemas/Private" }
        subscription: { type: string, description: Absent if a sweeper set it aside. }
        state: { $ref: "#/components/schemas/ShelfState" }
        reason: { type: string }
        attempts: { type: integer }
        last_error: { $ref: "#/components/schemas/Private" }
        created_at: { $ref: "#/components/schemas/Time" }
        since: { $ref: "#/components/schemas/Time" }
        due: { $ref: "#/components/schemas/Time" }
        blocks_key: { type: boolean, description: Its consumer handles no later message of its key before this one. }
    Details:
      allOf:
        - $ref: "#/components/schemas/Summary"
        - type: object
          required: [shelf_id, id]
          properties:
            headers: { type: object, additionalProperties: { type: string } }
            body: { type: string, description: Present if the body is UTF-8. }
            body_base64: { type: string, format: byte, description: Present otherwise. }
