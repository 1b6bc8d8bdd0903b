package kube

import (
	"fmt"

	"github.com/go-logr/logr"
	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

// maxVerbosity stops well short of the levels at which client-go logs headers and bodies.
const maxVerbosity = 3

// LogTo sends client-go's own log, which is global, to log. Call it before any client is in use.
func LogTo(log logrus.FieldLogger) {
	klog.SetLoggerWithOptions(logr.New(sink{log.WithField("component", "client-go")}), klog.ContextualLogger(true))
}

// sink is logrus as a logr.LogSink.
type sink struct{ entry *logrus.Entry }

func (sink) Init(logr.RuntimeInfo) {}

func (s sink) Enabled(verbosity int) bool {
	return verbosity <= maxVerbosity && s.entry.Logger.IsLevelEnabled(level(verbosity))
}

func (s sink) Info(verbosity int, message string, pairs ...any) {
	s.with(pairs).Log(level(verbosity), message)
}

func (s sink) Error(err error, message string, pairs ...any) {
	entry := s.with(pairs)
	if err != nil {
		entry = entry.WithError(err)
	}
	entry.Error(message)
}

func (s sink) WithValues(pairs ...any) logr.LogSink { return sink{s.with(pairs)} }

func (s sink) WithName(string) logr.LogSink { return s }

func (s sink) with(pairs []any) *logrus.Entry {
	fields := logrus.Fields{}
	for i := 0; i+1 < len(pairs); i += 2 {
		fields[fmt.Sprint(pairs[i])] = fmt.Sprint(pairs[i+1])
	}
	return s.entry.WithFields(fields)
}

func level(verbosity int) logrus.Level {
	if verbosity == 0 {
		return logrus.InfoLevel
	}
	return logrus.DebugLevel
}
