package sqlite

import "github.com/outfuse/outfuse/core/sqlstore"

func parking() sqlstore.Parking {
	const (
		inChain = `FROM {shelf} INDEXED BY "{prefix}shelf_by_chain" WHERE chain = `
		inState = `FROM {shelf} INDEXED BY "{prefix}shelf_by_owner" WHERE subscription <> '' AND subscription = ? AND state = ?`
	)
	return sqlstore.Parking{
		FirstOf: `FROM {shelf} ` + byShelfID + ` WHERE shelf_id IN (
    SELECT (SELECT shelf_id ` + inChain + `asked.value ORDER BY shelf_id LIMIT 1) FROM json_each(?) asked)`,
		Chain:         inChain + `? ORDER BY shelf_id LIMIT ?`,
		ChainBackward: inChain + `? ORDER BY shelf_id DESC LIMIT ?`,
		Due:           inState + ` AND due <= ? ORDER BY due, shelf_id LIMIT ?`,
		Undated:       inState + ` AND due IS NULL AND shelf_id > ? ORDER BY shelf_id LIMIT ?`,
	}
}
