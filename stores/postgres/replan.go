package postgres

import (
	"strconv"
	"sync/atomic"

	"github.com/outfuse/outfuse/core/sqlstore"
)

// roomyFile numbers the queue's file, if that is so large that even empty it is cheapest to read by its index.
const roomyFile = `
    CASE WHEN pg_relation_size('{messages}') >= 64 * current_setting('block_size')::int THEN pg_relation_filenode('{messages}')::bigint ELSE 0 END`

// keptPlans decides when the frequent statements can stay prepared. The others never do: a plan made
// for a small table is a sequential scan, and would still be one when a backlog has arrived.
type keptPlans struct {
	roomyFile atomic.Int64
	// pooled is set if the application has told us to keep no plans, even on a connection that seems direct.
	pooled bool
}

// keep lets a statement keep its plan, once that is safe. It names the file, since VACUUM FULL
// makes a small one before we hear of it, and the plan made for that must not be used later.
func (p *keptPlans) keep(s sqlstore.Statement) sqlstore.Statement {
	if file := p.roomyFile.Load(); file != 0 && !p.pooled {
		s.SQL, s.KeepPlan = s.SQL+" -- file "+strconv.FormatInt(file, 10), true
	}
	return s
}
