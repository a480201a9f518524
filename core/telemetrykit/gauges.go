package telemetrykit

// Gauge names one, in the style of OpenTelemetry.
type Gauge string

const (
	gaugeStoreUp                    Gauge = "outfuse.store.up"
	gaugeBreakersUp                 Gauge = "outfuse.breakers.up"
	gaugeSweepers                   Gauge = "outfuse.sweepers"
	gaugeBreakerState               Gauge = "outfuse.breaker.state"
	gaugeBreakerTripped             Gauge = "outfuse.breaker.tripped"
	gaugeTopicMessages              Gauge = "outfuse.topic.messages"
	gaugeTopicMessagesCapped        Gauge = "outfuse.topic.messages.capped"
	gaugeTopicOldest                Gauge = "outfuse.topic.oldest"
	gaugeTopicBlockedKeys           Gauge = "outfuse.topic.blocked_keys"
	gaugeTopicReserved              Gauge = "outfuse.topic.reserved"
	gaugeSubscriptionBlockedKeys    Gauge = "outfuse.subscription.blocked_keys"
	gaugeSubscriptionMessages       Gauge = "outfuse.subscription.messages"
	gaugeSubscriptionMessagesCapped Gauge = "outfuse.subscription.messages.capped"
)

// Description is what an exporter needs to declare a gauge.
type Description struct {
	Help   string
	Labels []string
	// InSeconds is set unless it is a count.
	InSeconds bool
}

// Sample is the value of one series.
type Sample struct {
	Gauge Gauge
	// Labels has a value for each of [Description.Labels].
	Labels []string
	Value  float64
}

// Gauges describes all that [Kit.Read] can return.
func Gauges() map[Gauge]Description {
	const capped = "1 if counting stopped at the limit, so that there may be more messages."
	return map[Gauge]Description{
		gaugeStoreUp:    {Help: "1 if the store answered in time. The other gauges are absent while it is 0."},
		gaugeBreakersUp: {Help: "1 if the breakers' shared state could be read. Closed breakers are absent while it is 0."},
		gaugeSweepers:   {Help: "Sweepers with a recent heartbeat."},

		gaugeBreakerState:   {Help: "Breakers in each state.", Labels: []string{"kind", "name", "state"}},
		gaugeBreakerTripped: {Help: "Time since the breaker was last closed.", Labels: []string{"kind", "name"}, InSeconds: true},

		gaugeTopicMessages:       {Help: "Messages that are pending, scheduled or dead.", Labels: []string{"topic", "state"}},
		gaugeTopicMessagesCapped: {Help: capped, Labels: []string{"topic", "state"}},
		gaugeTopicOldest:         {Help: "Time that the first pending message has been in the queue.", Labels: []string{"topic"}, InSeconds: true},
		gaugeTopicBlockedKeys:    {Help: "Keys that wait behind a failing message.", Labels: []string{"topic"}},
		gaugeTopicReserved:       {Help: "1 if a consumer reads the topic from the store, so that it needs no sweeper. Absent otherwise.", Labels: []string{"topic"}},

		gaugeSubscriptionMessages:       {Help: "Messages that are dead and will be retried, quarantined, or waiting behind those.", Labels: []string{"subscription", "state"}},
		gaugeSubscriptionMessagesCapped: {Help: capped, Labels: []string{"subscription", "state"}},
		gaugeSubscriptionBlockedKeys:    {Help: "Keys that a quarantined message blocks.", Labels: []string{"subscription"}},
	}
}
