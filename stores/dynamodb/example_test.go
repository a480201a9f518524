package dynamodb_test

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/dynamodb"
)

func Example() {
	ctx := context.Background()
	var cfg aws.Config // from config.LoadDefaultConfig
	client := sdk.NewFromConfig(cfg)
	store, err := dynamodb.New(client, dynamodb.Config{Table: "outfuse"})
	if err != nil {
		panic(err)
	}
	if err := store.Migrate(ctx); err != nil {
		panic(err)
	}

	tx := &sdk.TransactWriteItemsInput{TransactItems: []types.TransactWriteItem{{Put: &types.Put{
		TableName: aws.String("orders"),
		Item:      map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "order-1"}},
	}}}}
	// Add only appends to tx. Nothing is written until that is sent.
	if _, err := store.Add(ctx, tx, outbox.Message{Topic: "orders", Key: "customer-7", Body: []byte("one teapot")}); err != nil {
		panic(err)
	}
	if _, err := client.TransactWriteItems(ctx, tx); err != nil {
		panic(err)
	}
}
