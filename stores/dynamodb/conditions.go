package dynamodb

import "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

// condition is what a write demands of the item that it finds. The zero value demands nothing.
type condition struct {
	expression *string
	names      map[string]string
	values     item
}

func ifAbsent() condition { return condition{expression: new("attribute_not_exists(pk)")} }

func ifPresent() condition { return condition{expression: new("attribute_exists(pk)")} }

func ifEqual(attribute string, value types.AttributeValue) condition {
	return condition{new("#attribute = :value"), map[string]string{"#attribute": attribute}, item{":value": value}}
}

// ifUnchanged demands that an item of the shelf has not been written since it was read.
func ifUnchanged(it item) condition { return ifEqual(attrStamp, text(it.text(attrStamp))) }

func (s *Store) put(it item, c condition) types.TransactWriteItem {
	return types.TransactWriteItem{Put: &types.Put{
		TableName: new(s.table), Item: it,
		ConditionExpression: c.expression, ExpressionAttributeNames: c.names, ExpressionAttributeValues: c.values,
	}}
}

func (s *Store) remove(k key, c condition) types.TransactWriteItem {
	return types.TransactWriteItem{Delete: &types.Delete{
		TableName: new(s.table), Key: k.item(),
		ConditionExpression: c.expression, ExpressionAttributeNames: c.names, ExpressionAttributeValues: c.values,
	}}
}
