package mysql

import "github.com/outfuse/outfuse/core/sqlstore"

func parking() sqlstore.Parking {
	const (
		inChain = `FROM {shelf} FORCE INDEX (by_chain) WHERE chain = `
		inState = `FROM {shelf} FORCE INDEX (by_owner) WHERE subscription = ? AND state = ?`
	)
	return sqlstore.Parking{
		FirstOf: `FROM ` + list(`asked VARCHAR(32) PATH '$'`) + `
STRAIGHT_JOIN {shelf} FORCE INDEX (PRIMARY) ON shelf_id = (SELECT shelf_id ` + inChain + `CAST(asked AS BINARY) ORDER BY chain, shelf_id LIMIT 1)`,
		Chain:         inChain + `? ORDER BY shelf_id LIMIT ?`,
		ChainBackward: inChain + `? ORDER BY shelf_id DESC LIMIT ?`,
		Due:           inState + ` AND due <= ? ORDER BY due, shelf_id LIMIT ?`,
		Undated:       inState + ` AND due IS NULL AND shelf_id > ? ORDER BY shelf_id LIMIT ?`,
	}
}
