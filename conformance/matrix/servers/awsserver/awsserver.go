// Package awsserver is a plain client of moto's SQS and SNS. It creates what publishers don't, and
// reads what they sent.
package awsserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

// Account is the one that moto takes every client for.
const Account = "123456789012"

// Client makes destinations of one service. A name that ends in .fifo is a FIFO one's.
type Client struct {
	// Endpoint is moto's.
	Endpoint string

	tb      testing.TB
	service string
	sqs     *sqs.Client
	sns     *sns.Client
}

// New returns a client of the service "sqs" or "sns".
func New(tb testing.TB, service string) *Client {
	tb.Helper()
	endpoint := servers.Moto(tb)
	cfg := servers.AWSConfig(endpoint)
	return &Client{Endpoint: endpoint, tb: tb, service: service, sqs: sqs.NewFromConfig(cfg), sns: sns.NewFromConfig(cfg)}
}

// Address returns a queue's URL or a topic's ARN.
func (c *Client) Address(name string) string {
	if c.service == "sns" {
		return arn("sns", name)
	}
	return *c.queueURL(name)
}

// Create makes a queue. For SNS it also makes a topic of the same name, with raw delivery to it.
func (c *Client) Create(name string) {
	c.tb.Helper()
	queue, topic := sqs.CreateQueueInput{QueueName: &name}, sns.CreateTopicInput{Name: &name}
	if isFIFO(name) {
		queue.Attributes, topic.Attributes = map[string]string{"FifoQueue": "true"}, map[string]string{"FifoTopic": "true"}
	}
	_, err := c.sqs.CreateQueue(context.Background(), &queue)
	c.check(err)
	if c.service == "sqs" {
		return
	}
	created, err := c.sns.CreateTopic(context.Background(), &topic)
	c.check(err)
	_, err = c.sns.Subscribe(context.Background(), &sns.SubscribeInput{
		TopicArn: created.TopicArn, Protocol: new("sqs"), Endpoint: new(arn("sqs", name)),
		Attributes: map[string]string{"RawMessageDelivery": "true"},
	})
	c.check(err)
}

// Redrive makes a queue move each message to another queue once it has been received so often.
func (c *Client) Redrive(name, to string, maxReceiveCount int) {
	c.tb.Helper()
	policy := fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%d}`, arn("sqs", to), maxReceiveCount)
	_, err := c.sqs.SetQueueAttributes(context.Background(), &sqs.SetQueueAttributesInput{
		QueueUrl: c.queueURL(name), Attributes: map[string]string{"RedrivePolicy": policy},
	})
	c.check(err)
}

// Delete undoes Create.
func (c *Client) Delete(name string) {
	c.tb.Helper()
	_, err := c.sqs.DeleteQueue(context.Background(), &sqs.DeleteQueueInput{QueueUrl: c.queueURL(name)})
	c.check(err)
	if c.service == "sns" {
		_, err = c.sns.DeleteTopic(context.Background(), &sns.DeleteTopicInput{TopicArn: new(arn("sns", name))})
		c.check(err)
	}
}

// Delivery is a message as it is in a queue.
type Delivery struct {
	Body             string
	Attributes       map[string]string
	GroupID, DedupID string
}

// Send puts a message in a queue as any other producer would. Only a FIFO queue is told the group.
func (c *Client) Send(name string, d Delivery) {
	c.tb.Helper()
	in := sqs.SendMessageInput{QueueUrl: c.queueURL(name), MessageBody: &d.Body, MessageAttributes: make(map[string]types.MessageAttributeValue)}
	for name, value := range d.Attributes {
		in.MessageAttributes[name] = types.MessageAttributeValue{DataType: new("String"), StringValue: &value}
	}
	if isFIFO(name) {
		in.MessageGroupId, in.MessageDeduplicationId = &d.GroupID, new(cmp.Or(d.DedupID, rand.Text()))
	}
	_, err := c.sqs.SendMessage(context.Background(), &in)
	c.check(err)
}

// Take returns what has arrived since it was last called, in order.
func (c *Client) Take(name string) (deliveries []Delivery) {
	c.tb.Helper()
	const pageSize, hour = 10, 3600
	for {
		page, err := c.sqs.ReceiveMessage(context.Background(), &sqs.ReceiveMessageInput{
			QueueUrl: c.queueURL(name), MaxNumberOfMessages: pageSize, VisibilityTimeout: hour, MessageAttributeNames: []string{"All"},
			MessageSystemAttributeNames: []types.MessageSystemAttributeName{"MessageGroupId", "MessageDeduplicationId"},
		})
		c.check(err)
		receipts := make([]types.DeleteMessageBatchRequestEntry, len(page.Messages))
		for i, m := range page.Messages {
			d := Delivery{
				Body: *m.Body, Attributes: make(map[string]string),
				GroupID: m.Attributes["MessageGroupId"], DedupID: m.Attributes["MessageDeduplicationId"],
			}
			for name, value := range m.MessageAttributes {
				d.Attributes[name] = *value.StringValue
			}
			deliveries = append(deliveries, d)
			receipts[i] = types.DeleteMessageBatchRequestEntry{Id: m.MessageId, ReceiptHandle: m.ReceiptHandle}
		}
		// Elsewhere, being invisible is enough.
		if isFIFO(name) && len(receipts) > 0 {
			_, err = c.sqs.DeleteMessageBatch(context.Background(), &sqs.DeleteMessageBatchInput{QueueUrl: c.queueURL(name), Entries: receipts})
			c.check(err)
		}
		// Unlike SQS, moto fills a page if it can.
		if len(page.Messages) < pageSize {
			return deliveries
		}
	}
}

// TLSEndpoint returns an endpoint that serves moto over TLS.
func (c *Client) TLSEndpoint(config *tls.Config) string {
	c.tb.Helper()
	target, err := url.Parse(c.Endpoint)
	c.check(err)
	server := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(target))
	server.TLS, server.Config.ErrorLog = config, log.New(c.tb.Output(), "moto over TLS: ", 0)
	server.StartTLS()
	c.tb.Cleanup(server.Close)
	return server.URL
}

func (c *Client) queueURL(name string) *string { return new(c.Endpoint + "/" + Account + "/" + name) }

func (c *Client) check(err error) {
	c.tb.Helper()
	if err != nil {
		c.tb.Fatal(err)
	}
}

func arn(service, name string) string {
	return "arn:aws:" + service + ":us-east-1:" + Account + ":" + name
}

func isFIFO(name string) bool { return strings.HasSuffix(name, ".fifo") }
