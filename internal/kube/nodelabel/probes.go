package nodelabel

import (
	"fmt"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
)

// Probes serves /live and /ready. The API server never fails /live: a restart would not bring it back.
func (c *Controller) Probes() http.Handler {
	router := chi.NewRouter()
	router.Use(middleware.GetHead)
	for _, suffix := range []string{"", "z"} {
		router.Get("/live"+suffix, func(w http.ResponseWriter, _ *http.Request) { answer(w, nil) })
		router.Get("/ready"+suffix, func(w http.ResponseWriter, _ *http.Request) { answer(w, c.Ready()) })
	}
	return router
}

func answer(w http.ResponseWriter, err error) {
	w.Header().Set("Cache-Control", "no-store")
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
