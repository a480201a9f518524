package mssql

import "github.com/outfuse/outfuse/core/sqlstore"

func parking() sqlstore.Parking {
	const (
		// The server uses a filtered index for any argument only if the statement repeats the filter.
		inChain = `FROM {shelf} WITH (FORCESEEK, INDEX ([{prefix}shelf_by_chain])) WHERE chain IS NOT NULL AND chain = `
		// The first comparison of the subscription finds it in the index, and the second counts its trailing spaces.
		inState = `FROM {shelf} WITH (FORCESEEK, INDEX ([{prefix}shelf_by_owner]))
WHERE subscription = ? AND subscription + N'.' = @p1 + N'.' AND state = ?`
	)
	return sqlstore.Parking{
		FirstOf:       `FROM ` + unpacked + ` AS asked CROSS APPLY (SELECT TOP (1) * ` + inChain + `asked.item ORDER BY shelf_id) AS found`,
		List:          func(chains []string) any { return packTexts(chains) },
		Chain:         inChain + `? ORDER BY shelf_id ` + limit,
		ChainBackward: inChain + `? ORDER BY shelf_id DESC ` + limit,
		Due:           inState + ` AND due <= ? ORDER BY due, shelf_id ` + limit,
		Undated:       inState + ` AND due IS NULL AND shelf_id > ? ORDER BY due, shelf_id ` + limit,
	}
}
