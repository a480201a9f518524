package rabbitmq

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/transportkit"
)

// A quorum queue adds these to a redelivery.
const headerDeliveryCount, headerAcquiredCount = "x-delivery-count", "x-acquired-count"

// decode leaves out the headers that would stop the message from being published again, or would
// be wrong then.
func decode(d amqp.Delivery, queue string) outbox.Delivery {
	m := outbox.Message{
		ID:          d.MessageId,
		Topic:       cmp.Or(text(d.Headers[transportkit.HeaderTopic]), d.RoutingKey, queue),
		Key:         text(d.Headers[transportkit.HeaderKey]),
		Type:        d.Type,
		ContentType: d.ContentType,
		Headers:     make(map[string]string, len(d.Headers)),
		Body:        d.Body,
		CreatedAt:   d.Timestamp,
	}
	for name, value := range d.Headers {
		if !isReserved(name) && name != headerDeliveryCount && name != headerAcquiredCount {
			m.Headers[name] = text(value)
		}
	}
	addEncoding(m.Headers, d.ContentEncoding)
	transportkit.Binding{Prefix: eventPrefix}.Unwrap(&m)
	transportkit.Binding{Prefix: otherEventPrefix}.Unwrap(&m)
	return outbox.Delivery{Message: m, Receipt: outbox.Receipt(d.DeliveryTag), Redeliveries: redeliveries(d)}
}

// addEncoding turns the content_encoding property into headers. AMQP means it for compression, as
// HTTP does, but Spring and Celery put a charset there, as in "utf-8" or "gzip:UTF-8". HTTP servers
// refuse a Content-Encoding that they don't know, so only the compression goes under that name.
func addEncoding(headers map[string]string, property string) {
	if property == "" {
		return
	}
	var codings []string
	words := strings.FieldsFunc(strings.ToLower(property), func(r rune) bool { return strings.ContainsRune(":, ", r) })
	for _, word := range words {
		if slices.Contains([]string{"br", "compress", "deflate", "gzip", "x-gzip", "zstd"}, word) {
			codings = append(codings, word)
		}
	}
	own := slices.ContainsFunc(slices.Collect(maps.Keys(headers)), func(name string) bool { return strings.EqualFold(name, "content-encoding") })
	if len(codings) > 0 && !own {
		headers["content-encoding"] = strings.Join(codings, ", ")
	}
	if len(codings) < len(words) || own {
		headers["amqp-content-encoding"] = property
	}
}

func redeliveries(d amqp.Delivery) int {
	if !d.Redelivered {
		return 0 // any count was copied from another queue
	}
	count, _ := strconv.Atoi(text(d.Headers[headerDeliveryCount]))
	return max(count, 1)
}

// text renders a header's value, which other producers may give any of AMQP's types.
func text(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		return v
	case []byte:
		if utf8.Valid(v) && !slices.Contains(v, 0) {
			return string(v)
		}
		return base64.StdEncoding.EncodeToString(v)
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	case amqp.Decimal:
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(v.Scale)), nil)
		return new(big.Rat).SetFrac(big.NewInt(int64(v.Value)), unit).FloatString(int(v.Scale))
	case amqp.Table, []any:
		if encoded, err := json.Marshal(v); err == nil {
			return string(encoded)
		}
	}
	return fmt.Sprint(value)
}
