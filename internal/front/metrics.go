package front

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Why an unfinished upload was forgotten.
const (
	forgotIdle  = "idle"
	forgotLimit = "limit"
)

type metrics struct {
	requests, forgotten *prometheus.CounterVec
	duration            *prometheus.HistogramVec
	inFlight            prometheus.Gauge
	received, sent      prometheus.Counter
}

func newMetrics(r prometheus.Registerer, openUploads func() int) *metrics {
	with := promauto.With(r)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "registry_gate_open_uploads", Help: "Uploads that a drain would wait for.",
	}, func() float64 { return float64(openUploads()) })
	m := &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "registry_gate_front_requests_total", Help: "Requests through the front.",
		}, []string{"route", "method", "code"}),
		duration: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "registry_gate_front_request_duration_seconds", Help: "Time from a request's headers to the end of its reply.",
			Buckets: []float64{.005, .025, .1, .25, 1, 2.5, 10, 60, 300},
		}, []string{"route"}),
		inFlight: with.NewGauge(prometheus.GaugeOpts{
			Name: "registry_gate_front_requests_in_flight", Help: "Requests that the front is forwarding.",
		}),
		received: with.NewCounter(prometheus.CounterOpts{
			Name: "registry_gate_front_received_bytes_total", Help: "Body bytes read from clients.",
		}),
		sent: with.NewCounter(prometheus.CounterOpts{
			Name: "registry_gate_front_sent_bytes_total", Help: "Body bytes written to clients.",
		}),
		forgotten: with.NewCounterVec(prometheus.CounterOpts{
			Name: "registry_gate_forgotten_uploads_total", Help: "Unfinished uploads dropped for being silent, or past the limit.",
		}, []string{"reason"}),
	}
	m.forgotten.WithLabelValues(forgotIdle)
	m.forgotten.WithLabelValues(forgotLimit)
	return m
}

func watchExpiry(r prometheus.Registerer, pair *keyPair) {
	promauto.With(r).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "registry_gate_front_certificate_expiry_timestamp_seconds", Help: "When the certificate that the front serves expires.",
	}, func() float64 { return float64(pair.current().Leaf.NotAfter.Unix()) })
}

func (m *metrics) observe(route kind, method string, status int, took time.Duration) {
	m.requests.WithLabelValues(string(route), methodLabel(method), strconv.Itoa(status)).Inc()
	m.duration.WithLabelValues(string(route)).Observe(took.Seconds())
}

// methodLabel keeps clients from growing a label.
func methodLabel(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions:
		return method
	}
	return "other"
}
