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
		right: "Rollback() error { return tx.end(func() {}) }",
		wrong: "Rollback() error { return tx.Commit() }",
	}, {
		name: "Acknowledge before the confirmation", file: "core/sweeper/batch.go", shows: "lost",
		right: "	results := b.observedSend(wave)\n",
		wrong: "	for _, e := range wave { b.confirmed = append(b.confirmed, e.Handle()) }\n	results := b.observedSend(wave)\n",
	}, {
		name: "Keep a cursor past an open transaction", file: "core/memory/queue.go", shows: "lost",
		right: "	queue := s.queues[e.Topic]\n",
		wrong: "	queue := s.queues[e.Topic]\n	if len(queue) > 0 && e.Position < queue[0].Position { return }\n",
	}, {
		name: "Acknowledge by position alone", file: "core/memory/queue.go", shows: "lost",
		right: "!found || queue[i].ID != h.ID", wrong: "!found",
	}, {
		name: "Forget an acknowledgement that failed", file: "core/sweeper/settle.go", shows: "duplicated",
		right: "t.ackFailed = true", wrong: "t.confirmed = nil",
	}, {
		name: "Send without the lease", file: "core/internal/lease/topics.go", shows: "duplicated",
		right: "err != nil || holder.Version != 0", wrong: "err != nil || holder.Version < 0",
	}, {
		name: "Send two of a key at once", file: "core/sweeper/strand.go", shows: "reordered",
		right: "before, ok := last[key]; ok", wrong: "before, ok := last[key]; ok && false",
	}, {
		name: "Drop the second read", file: "core/storekit/twice.go", shows: "reordered",
		right: "err == nil && hasKeys(page)", wrong: "false",
	}, {
		name: "Let Clear pass an earlier message", file: "core/sweeper/clearing.go", shows: "reordered",
		right: "return !asked || barred", wrong: "return !asked",
	}, {
		name: "Share one breaker between topics", file: "core/breaker/status.go", shows: "late",
		right: "Name{Kind: KindTopic, Name: topic}", wrong: "Name{Kind: KindTopic, Name: `orders`}",
	}, {
		name: "Charge an outage", file: "core/sweeper/judge.go", shows: "unfair",
		right: "	if s.Passed {", wrong: "	if s.Passed || s.Failures > 1 {",
	}, {
		name: "Believe every refusal", file: "core/sweeper/judge.go", shows: "unfair",
		right: " && b.suspects.refusals < maxRefusals", wrong: "",
	}, {
		name: "Trust the clock of whoever tripped a breaker", file: "core/breaker/shared.go", shows: "stuck",
		right: "ahead := time.Until(to.Changed); ahead > 0", wrong: "ahead := time.Until(to.Changed); false",
	}, {
		name: "Wait forever for a dead process's trial", file: "core/breaker/machine.go", shows: "stuck",
		right: "breakEnded && (s.State == Open || s.State == HalfOpen)", wrong: "breakEnded && s.State == Open",
	}, {
		name: "Handle two of a key at once", file: "core/consumer/job.go", shows: "reordered",
		right: "			<-ahead\n", wrong: "",
	}, {
		name: "Acknowledge a message that a stop cut short", file: "core/consumer/job.go", shows: "lost",
		right: "if j.run() == settled {", wrong: "if j.run() != tryAgain {",
	}, {
		name: "Charge a dependency's outage", file: "core/consumer/judge.go", shows: "unfair",
		right: "case verdict == circuit.Confirmed, h.blame == ownFault:", wrong: "case verdict != circuit.Dismissed:",
	}, {
		name: "Forget what the inbox has seen", file: "core/memory/inbox.go", shows: "duplicated",
		right: "released == nil && !recorded", wrong: "released == nil && (recorded || true)",
	}}
}
