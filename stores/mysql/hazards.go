package mysql

import (
	"context"
	"slices"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

// InnoDB never lets an auto-increment fall behind the rows of its table, so that needs no check.

// emptyStringIsNull finds MariaDB's mode in which an empty argument is NULL, so that no topic is ever listed.
const emptyStringIsNull = `SELECT 'sql_mode has EMPTY_STRING_IS_NULL, so set one without it, in the server or in the DSN'
FROM DUAL WHERE @@sql_mode LIKE '%EMPTY_STRING_IS_NULL%'`

// otherEngine finds a table that has been converted, or restored on a server that substitutes engines.
const otherEngine = `
SELECT CONCAT(table_name, ' has the engine ', engine, ', with which a message that is rolled back could be sent: run ALTER TABLE ',
    table_name, ' ENGINE = InnoDB')
FROM information_schema.tables
WHERE table_schema = IF(LENGTH(?) > 0, ?, DATABASE()) AND engine <> 'InnoDB'
    AND table_name IN ('{prefix}messages', '{prefix}shelf', '{prefix}records', '{prefix}inbox')`

func inspector(cfg Config) func(context.Context, sqlstore.Ask) ([]sqlstore.Hazard, error) {
	return func(ctx context.Context, ask sqlstore.Ask) ([]sqlstore.Hazard, error) {
		mode, err := ask.Hazards(ctx, sqlstore.NewStatement(emptyStringIsNull), outbox.RiskHidden|outbox.RiskHiddenRecords|outbox.RiskData)
		if err != nil {
			return nil, err
		}
		engine, err := ask.Hazards(ctx, sqlstore.NewStatement(otherEngine, cfg.Schema, cfg.Schema), outbox.RiskData)
		if err != nil {
			return nil, err
		}
		cluster, err := severalWriters(ctx, ask)
		return slices.Concat(mode, engine, cluster), err
	}
}

// severalWriters finds a cluster in which each node draws positions of its own. Such a cluster
// raises auto_increment_increment, so that the nodes' numbers don't collide.
func severalWriters(ctx context.Context, ask sqlstore.Ask) ([]sqlstore.Hazard, error) {
	var name, value string
	if spaced, err := ask(ctx, sqlstore.NewStatement(`SELECT 1 FROM DUAL WHERE @@global.auto_increment_increment > 1`), &value); !spaced || err != nil {
		return nil, err
	}
	clustered, err := ask(ctx, sqlstore.NewStatement(`SHOW GLOBAL VARIABLES
WHERE Variable_name = 'wsrep_on' AND Value = 'ON' OR Variable_name = 'group_replication_single_primary_mode' AND Value = 'OFF'`), &name, &value)
	if !clustered || err != nil {
		return nil, err
	}
	return []sqlstore.Hazard{{Risks: outbox.RiskOrder, Reason: "this cluster is set up for several writers (" + name + " is " + value + "), whose positions would be out of order: " +
		"write to one node only, and then set auto_increment_increment = 1, on Galera with wsrep_auto_increment_control = OFF"}}, nil
}
