package main

import "github.com/outfuse/outfuse/conformance/matrix/faults/overlay"

// bug is one substitution in one file.
type bug struct {
	name, file   string
	right, wrong string
	// shows is the kind of failure that counts as catching it.
	shows string
}

// plant returns the path of an overlay, in dir, that has the bug.
func (b bug) plant(dir, root string) (string, error) {
	return overlay.Write(dir, root, overlay.Edit{File: b.file, From: b.right, To: b.wrong})
}

func bugs() []bug {
	return []bug{{
		name: "Publish a rolled-back message", file: "core/memory/store.go", shows: "phantom",
		right: "Rollback() error { return tx.end(func() error { return nil }) }",
		wrong: "Rollback() error { return tx.Commit() }",
	}, {
		name: "Acknowledge before the confirmation", file: "core/sweeper/sending.go", shows: "lost",
		right: "\td.window.Fail(h.Group())\n",
		wrong: "\td.window.Fail(h.Group())\n\td.ledger.confirmed = append(d.ledger.confirmed, h)\n",
	}, {
		name: "Keep a cursor past an open transaction", file: "core/memory/index.go", shows: "lost",
		right: "\tq.all = q.all.with(e)\n",
		wrong: "\tif len(q.all) > 0 && e.Position < q.all[0].Position { return }\n\tq.all = q.all.with(e)\n",
	}, {
		name: "Acknowledge by position alone", file: "core/memory/queue.go", shows: "lost",
		right: "e == nil || e.ID != h.ID",
		wrong: "e == nil",
	}, {
		name: "Forget an acknowledgement that failed", file: "core/sweeper/reader.go", shows: "duplicated",
		right: "r.ackFailed = true\n\t\t\treturn done, err",
		wrong: "return len(handles), nil",
	}, {
		name: "Forget a confirmation before its delete", file: "core/sweeper/reading.go", shows: "duplicated",
		right: "case len(settled) > 0 && settled[h]:",
		wrong: "case len(settled) < 0:",
	}, {
		name: "Send on without acknowledging", file: "core/sweeper/sending.go", shows: "unacknowledged",
		right: "d.settings.batchSize-len(d.ledger.confirmed)",
		wrong: "d.settings.batchSize",
	}, {
		name: "Send from a stale read", file: "core/sweeper/settings.go", shows: "stale",
		right: "staleAfter: min(s.cfg.Interval, time.Second)",
		wrong: "staleAfter: time.Minute",
	}, {
		name: "Send without the lease", file: "core/internal/lease/topics.go", shows: "duplicated",
		right: "err != nil || holder.Version != 0", wrong: "err != nil || holder.Version < 0",
	}, {
		name: "Send a key's second message first", file: "core/internal/window/window.go", shows: "reordered",
		right: "\tq.unsent, q.sending = q.unsent[1:], e.Handle()\n",
		wrong: "\tif len(q.unsent) > 1 { e, *q.unsent[1] = *q.unsent[1], e }\n\tq.unsent, q.sending = q.unsent[1:], e.Handle()\n",
	}, {
		name: "Drop the second read", file: "core/storekit/twice.go", shows: "reordered",
		right: "err == nil && hasKeys(page)", wrong: "false",
	}, {
		name: "Let Clear pass an earlier message", file: "core/sweeper/clearing.go", shows: "reordered",
		right: "inspect: c.answerBlocked,",
		wrong: "inspect: func(page []outbox.Entry) {\n\t\tif i := slices.IndexFunc(page, func(e outbox.Entry) bool { return c.open[e.Ref()] != nil }); i > 0 { page[0], page[i] = page[i], page[0] }\n\t},",
	}, {
		name: "Append a read to what is in hand", file: "core/internal/window/fill.go", shows: "reordered",
		right: "\tw.release(q.unsent)\n\tq.unsent, q.read, q.count, q.readAt = q.room[:0], w.reads, 0, readAt\n\treturn q\n}\n\nfunc (w *Window) add(q *queue, e *outbox.Entry) {\n",
		wrong: "\tq.read, q.count, q.readAt = w.reads, 0, readAt\n\treturn q\n}\n\nfunc (w *Window) add(q *queue, e *outbox.Entry) {\n\tif n := len(q.unsent); n > 0 && e.Position <= q.unsent[n-1].Position {\n\t\treturn\n\t}\n",
	}, {
		name: "Go on with a key whose message has failed", file: "core/internal/window/window.go", shows: "reordered",
		right: "\tw.queues.find(g).sending = outbox.Handle{}\n\tw.Drop(g)\n",
		wrong: "\tw.Confirm(g)\n",
	}, {
		name: "Give up on a message that has a key", file: "core/internal/judge/judge.go", shows: "displaced",
		right: "m.Key == \"\" || j.policy.PassDead",
		wrong: "true",
	}, {
		name: "Look for no key behind a busy one", file: "core/sweeper/refilling.go", shows: "late",
		right: "return !d.window.Has(g) && d.judge.Failing(g) == nil",
		wrong: "return !d.window.Has(g) && d.judge.Failing(g) == nil && d.judge.Len() > 0",
	}, {
		name: "Share one breaker between topics", file: "core/breaker/status.go", shows: "late",
		right: "Name{Kind: KindTopic, Name: topic}", wrong: "Name{Kind: KindTopic, Name: `orders`}",
	}, {
		name: "Charge an outage", file: "core/internal/judge/judge.go", shows: "unfair",
		right: "if m.Passed && outcome == outbox.Ambiguous {",
		wrong: "if outcome == outbox.Ambiguous {",
	}, {
		name: "Believe every refusal", file: "core/internal/judge/judge.go", shows: "unfair",
		right: " && j.believesRefusal(began)",
		wrong: "",
	}, {
		name: "Ignore a Retry-After", file: "core/internal/judge/judge.go", shows: "impatient",
		right: "\t\tj.pauseFor(r.Err, now)\n",
		wrong: "",
	}, {
		name: "Start at full speed after a trip", file: "core/internal/limit/limit.go", shows: "swamped",
		right: "l.warming = afterOutage",
		wrong: "l.warming = 0",
	}, {
		name: "Lose no place when turned away", file: "core/internal/limit/losses.go", shows: "swamped",
		right: "\t\tl.places++\n",
		wrong: "",
	}, {
		name: "Trust the clock of whoever tripped a breaker", file: "core/breaker/shared.go", shows: "stuck",
		right: "ahead := time.Until(to.Changed); ahead > 0", wrong: "ahead := time.Until(to.Changed); false",
	}, {
		name: "Wait forever for a dead process's trial", file: "core/breaker/machine.go", shows: "stuck",
		right: "breakEnded && (s.State == Open || s.State == HalfOpen)", wrong: "breakEnded && s.State == Open",
	}, {
		name: "Handle two of a key at once", file: "core/consumer/workers.go", shows: "reordered",
		right: "\t\t\tws.byKey[key] = w\n",
		wrong: "",
	}, {
		name: "Acknowledge a message that a stop cut short", file: "core/consumer/runner.go", shows: "lost",
		right: "\t\te.Outcome = observe.Interrupted\n\t\treturn untried\n",
		wrong: "\t\treturn handled\n",
	}, {
		name: "Charge a dependency's outage", file: "core/consumer/judge.go", shows: "unfair",
		right: "if f.call.Outage() || f.elsewhere && !f.call.Passed() {",
		wrong: "if false {",
	}, {
		name: "Ask for no parked keys after a Receive", file: "core/consumer/intake.go", shows: "reordered",
		right: "_, d.behind = firsts[d.chain]",
		wrong: "_ = firsts[d.chain]",
	}, {
		name: "Let a worker forget that it has parked", file: "core/consumer/worker.go", shows: "reordered",
		right: "\tw.mayBeParked = w.mayBeParked || label.Chain != \"\"\n",
		wrong: "",
	}, {
		name: "Park by the clock, and not at the chain's end", file: "core/internal/parking/parking.go", shows: "reordered",
		right: "idAfter(lastID)",
		wrong: "idAfter(\"\")",
	}, {
		name: "Acknowledge before the park", file: "core/consumer/worker.go", shows: "lost",
		right: "\tlabel, parked, refused := s.parker.park(",
		wrong: "\ts.held.Add(1)\n\ts.acks <- d.receipt\n\tlabel, parked, refused := s.parker.park(",
	}, {
		name: "Park with no fingerprint", file: "core/internal/parking/parking.go", shows: "duplicated",
		right: " Fingerprint: Fingerprint(l.Subscription, &m),",
		wrong: "",
	}, {
		name: "Replay out of the key's order", file: "core/admin/shelf.go", shows: "reordered",
		right: "= outbox.Dead, now, now, 0\n",
		wrong: "= outbox.Dead, now, now, 0\n\t\tlabel.Chain = \"\"\n",
	}, {
		name: "Let a key go on past its quarantine", file: "core/consumer/parker.go", shows: "reordered",
		right: "p.cfg.PassQuarantined || l.Reason",
		wrong: "true || l.Reason",
	}, {
		name: "Leave a message to the broker's limit", file: "core/consumer/intake.go", shows: "lost",
		right: "return d.Redeliveries >= most",
		wrong: "return most < 0",
	}, {
		name: "Notice no run of crashes", file: "core/consumer/crashes.go", shows: "stuck",
		right: "if died >= crashesInARow {",
		wrong: "if died < 0 {",
	}, {
		name: "Charge a crash to every message that ran", file: "core/consumer/judge.go", shows: "unfair",
		right: "\tswitch j.label.Reason {\n\tcase outbox.ReasonRunningAlone:",
		wrong: "\tif j.label.Reason == outbox.ReasonRunning { j.label.Reason = outbox.ReasonRunningAlone }\n\tswitch j.label.Reason {\n\tcase outbox.ReasonRunningAlone:",
	}, {
		name: "Lend from the store past a parked message", file: "core/internal/local/stock.go", shows: "reordered",
		right: "return !blocked(g) && !s.parked[g]",
		wrong: "return !s.parked[g]",
	}, {
		name: "Lend a key that parked during the read", file: "core/internal/local/stock.go", shows: "reordered",
		right: "return !blocked(g) && !s.parked[g]",
		wrong: "return !blocked(g)",
	}, {
		name: "Forget what the inbox has seen", file: "core/memory/inbox.go", shows: "duplicated",
		right: "released == nil && !recorded", wrong: "released == nil && (recorded || true)",
	}}
}
