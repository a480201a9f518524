package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"time"

	"github.com/spf13/pflag"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/transports"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/webhook"
)

// service is the HTTP service that consume stands in front of.
type service struct {
	transports.Destination
	dependency, probeURL string
	guard                guard.Config
	backoff              string
	headers              headerFilter
	maxBreak             time.Duration

	publishers *transports.Set
	webhook    outbox.Publisher
}

func defaultService() *service {
	return &service{
		guard:   guard.Config{Threshold: 5, Cooldown: 30 * time.Second, Timeout: 15 * time.Second},
		backoff: "fixed", maxBreak: 5 * time.Minute,
	}
}

func (s *service) define(flags *pflag.FlagSet) {
	flags.StringVar(&s.URL, "to", "", "the service's `URL`: http(s)://")
	flags.StringVar(&s.Secret, "secret", "", "sign webhooks with this `KEY`, better given as OUTFUSE_SECRET")
	tlsFlags(flags, &s.TLS)
	flags.StringVar(&s.headers.drop, "drop-headers", "", "leave out the message's headers in this `LIST`, with commas")
	flags.StringVar(&s.headers.pass, "pass-headers", "", "pass on the headers in this `LIST` even if they speak for the caller, as Authorization does")
	flags.Var(duration(&s.guard.Timeout), "timeout", "time allowed for one request")
	flags.Var(name(&s.dependency), "dependency", "the name of the service's breaker, if not the subscription's")
	flags.Var(count(&s.guard.Threshold), "threshold", "failures in a row that open the breaker")
	flags.Var(duration(&s.guard.Cooldown), "break", "time from opening to the next trial")
	flags.Var(choice(&s.backoff, backoffs()...), "backoff", "how breaks grow while trials fail: "+anyOf(backoffs()))
	flags.Var(duration(&s.maxBreak), "max-break", "how long a break can grow")
	flags.StringVar(&s.probeURL, "probe", "", "try a GET of this `URL`, and not a message, after a break")
	flags.Var(duration(&s.guard.ProbeEvery), "probe-every", "also probe this often while the breaker is closed")
	flags.BoolVar(&s.guard.Manual, "manual", false, "stay paused until an operator resets the breaker")
	settings.Expand(flags, "to", "secret", "probe")
}

func (s *service) probe() transports.Destination {
	return transports.Destination{URL: s.probeURL, TLS: s.TLS}
}

func (s *service) usesTLS() bool { return s.Needs("ca-file") == "" || s.probe().Needs("ca-file") == "" }

// open connects to nothing. Its error starts with the name of a flag.
func (s *service) open() (err error) {
	switch {
	case !s.IsWebhook():
		return errors.New("to: must be http(s)://")
	case s.probeURL != "":
		if s.guard.Probe, err = transports.NewProbe(s.probe()); err != nil {
			return err
		}
	case s.guard.ProbeEvery > 0:
		return errors.New("probe-every needs --probe")
	}
	s.guard.Backoff = backoffNamed(s.backoff, max(s.maxBreak, s.guard.Cooldown))
	s.publishers = transports.NewSet(func(string) transports.Destination { return s.Destination })
	s.webhook, err = s.publishers.Open(s.Destination)
	return err
}

// handler posts messages of every type, through the service's breaker.
func (s *service) handler(subscription string, shared breaker.Store, log *slog.Logger) (consumer.Handler, error) {
	s.guard.Logger = log
	g, err := guard.New(cmp.Or(s.dependency, subscription), shared, s.guard)
	return consumer.Handler{
		Calls: []*guard.Guard{g}, Timeout: s.guard.Timeout,
		Handle: func(ctx context.Context, m outbox.Message) error {
			ctx, withdraw := context.WithCancel(ctx)
			defer withdraw()
			maps.DeleteFunc(m.Headers, func(name, _ string) bool { return s.headers.drops(name) })
			return g.Do(ctx, func(ctx context.Context) error { return s.post(ctx, m, withdraw) })
		},
	}, err
}

// post withdraws a call that never reached the service, so that it can't pass as a trial.
func (s *service) post(ctx context.Context, m outbox.Message, withdraw func()) error {
	switch r := s.webhook.Publish(ctx, outbox.Batch{Topic: m.Topic, Entries: []outbox.Entry{{Message: m}}})[0]; r.Outcome {
	case outbox.Confirmed:
		return nil
	case outbox.Unsendable:
		withdraw()
		return consumer.Permanent(r.Err)
	case outbox.Refused:
		// A service that is badly deployed can answer 400 to everything, so that is no verdict on the message.
		if status, ok := errors.AsType[*webhook.StatusError](r.Err); ok && status.Code == http.StatusBadRequest {
			return r.Err
		}
		return consumer.Permanent(r.Err)
	default:
		return cmp.Or(r.Err, errors.New(r.Outcome.String()))
	}
}
