package stored_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/stores/dynamodb"
)

func openDynamoDB(t *testing.T) site {
	client, table := sdk.NewFromConfig(servers.AWSConfig(servers.DynamoDB(t))), "outfuse-"+rand.Text()
	t.Cleanup(func() { _, _ = client.DeleteTable(context.Background(), &sdk.DeleteTableInput{TableName: &table}) })
	store, err := dynamodb.New(client, dynamodb.Config{Table: table})
	suite.Check(t, err)

	begin := func(context.Context) (storetest.Tx, error) {
		tx := new(sdk.TransactWriteItemsInput)
		return storetest.Bind(store, tx, func(ctx context.Context) error {
			_, err := client.TransactWriteItems(ctx, tx)
			return err
		}, func(context.Context) error { return nil }), nil
	}
	backend := storetest.Backend{Store: store, Begin: begin, Inbox: storetest.BindInbox(store), InboxExpiresItself: true}
	return site{
		Backend:  backend,
		schema:   store,
		addPlain: func() { suite.Add(t, backend, plain()) }, // there is no other way in
		dump:     func() []byte { return dumpDynamoDB(t, client, &table) },
		restore:  func(dump []byte) { restoreDynamoDB(t, client, &table, dump) },
	}
}

// dynamoDump has the names and forms of DynamoDB's own JSON.
type dynamoDump struct {
	AttributeDefinitions   []types.AttributeDefinition
	KeySchema              []types.KeySchemaElement
	GlobalSecondaryIndexes []types.GlobalSecondaryIndex
	TimeToLiveAttribute    *string
	Items                  []dynamoItem
}

func dumpDynamoDB(t *testing.T, client *sdk.Client, table *string) []byte {
	ctx := t.Context()
	described, err := client.DescribeTable(ctx, &sdk.DescribeTableInput{TableName: table})
	suite.Check(t, err)
	ttl, err := client.DescribeTimeToLive(ctx, &sdk.DescribeTimeToLiveInput{TableName: table})
	suite.Check(t, err)
	dump := dynamoDump{
		AttributeDefinitions: described.Table.AttributeDefinitions, KeySchema: described.Table.KeySchema,
		TimeToLiveAttribute: ttl.TimeToLiveDescription.AttributeName,
	}
	for _, index := range described.Table.GlobalSecondaryIndexes {
		dump.GlobalSecondaryIndexes = append(dump.GlobalSecondaryIndexes, types.GlobalSecondaryIndex{
			IndexName: index.IndexName, KeySchema: index.KeySchema, Projection: index.Projection,
		})
	}
	scanned, err := client.Scan(ctx, &sdk.ScanInput{TableName: table, ConsistentRead: new(true)}) // it fits one page
	suite.Check(t, err)
	for _, item := range scanned.Items {
		dump.Items = append(dump.Items, dynamoItemOf(t, item))
	}
	return indented(t, dump)
}

func restoreDynamoDB(t *testing.T, client *sdk.Client, table *string, text []byte) {
	ctx := t.Context()
	var dump dynamoDump
	suite.Check(t, json.Unmarshal(text, &dump))
	_, err := client.CreateTable(ctx, &sdk.CreateTableInput{
		TableName: table, BillingMode: types.BillingModePayPerRequest,
		AttributeDefinitions: dump.AttributeDefinitions, KeySchema: dump.KeySchema, GlobalSecondaryIndexes: dump.GlobalSecondaryIndexes,
	})
	suite.Check(t, err)
	_, err = client.UpdateTimeToLive(ctx, &sdk.UpdateTimeToLiveInput{
		TableName: table, TimeToLiveSpecification: &types.TimeToLiveSpecification{AttributeName: dump.TimeToLiveAttribute, Enabled: new(true)},
	})
	suite.Check(t, err)
	for _, item := range dump.Items {
		_, err := client.PutItem(ctx, &sdk.PutItemInput{TableName: table, Item: item.attributes()})
		suite.Check(t, err)
	}
}

type dynamoItem map[string]dynamoValue

type dynamoValue struct {
	S, N *string    `json:",omitzero"`
	B    []byte     `json:",omitzero"`
	M    dynamoItem `json:",omitzero"`
}

func dynamoItemOf(t *testing.T, attributes map[string]types.AttributeValue) dynamoItem {
	item := make(dynamoItem)
	for name, value := range attributes {
		switch v := value.(type) {
		case *types.AttributeValueMemberS:
			item[name] = dynamoValue{S: &v.Value}
		case *types.AttributeValueMemberN:
			item[name] = dynamoValue{N: &v.Value}
		case *types.AttributeValueMemberB:
			item[name] = dynamoValue{B: v.Value}
		case *types.AttributeValueMemberM:
			item[name] = dynamoValue{M: dynamoItemOf(t, v.Value)}
		default:
			t.Fatalf("can't dump %s, which is a %T", name, value)
		}
	}
	return item
}

func (item dynamoItem) attributes() map[string]types.AttributeValue {
	attributes := make(map[string]types.AttributeValue)
	for name, v := range item {
		switch {
		case v.S != nil:
			attributes[name] = &types.AttributeValueMemberS{Value: *v.S}
		case v.N != nil:
			attributes[name] = &types.AttributeValueMemberN{Value: *v.N}
		case v.B != nil:
			attributes[name] = &types.AttributeValueMemberB{Value: v.B}
		default:
			attributes[name] = &types.AttributeValueMemberM{Value: v.M.attributes()}
		}
	}
	return attributes
}
