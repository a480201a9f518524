package main

import (
	"context"
	"log"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsdynamodb "github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/stores/dynamodb"
)

// Keep the function's timeout well above the sum of these.
const (
	drainTime = 20 * time.Second
	grace     = 2 * time.Second // for the sends that are under way after drainTime
)

type event struct {
	// OrderID is empty in an invocation from the schedule.
	OrderID string `json:"order_id"`
}

type function struct {
	client      *awsdynamodb.Client
	ordersTable string
	store       *dynamodb.Store
	sweeper     *sweeper.Sweeper
}

func (f *function) handle(ctx context.Context, e event) error {
	if e.OrderID != "" {
		if err := f.placeOrder(ctx, e.OrderID); err != nil {
			return err
		}
	}
	// The order stands whatever happens now. What isn't sent waits for the next invocation, as does
	// a message that the table's index doesn't show yet.
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	if err := f.sweeper.Drain(ctx); err != nil {
		log.Printf("the outbox was not drained: %v", err)
	}
	return nil
}

func (f *function) placeOrder(ctx context.Context, id string) error {
	tx := &awsdynamodb.TransactWriteItemsInput{TransactItems: []types.TransactWriteItem{{Put: &types.Put{
		TableName:           &f.ordersTable,
		Item:                map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: id}},
		ConditionExpression: aws.String("attribute_not_exists(id)"),
	}}}}
	// Add only appends to tx. Nothing is written until that is sent.
	if _, err := f.store.Add(ctx, tx, outbox.Message{Topic: "orders", Key: id, Body: []byte("order " + id)}); err != nil {
		return err
	}
	_, err := f.client.TransactWriteItems(ctx, tx)
	return err
}
