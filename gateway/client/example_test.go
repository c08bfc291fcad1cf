package client_test

import (
	"context"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/gateway/client"
)

func ExampleClient_Meter() {
	weir := client.New("unix:///run/weir/gateways.sock", client.Options{})
	model := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:8000"})
	log.Fatal(http.ListenAndServe(":8080", weir.Meter(model, client.MeterOptions{})))
}

func ExampleClient_Admit() {
	ctx := context.Background()
	weir := client.New("unix:///run/weir/gateways.sock", client.Options{FailOpen: true})
	defer weir.Close(ctx)

	a, err := weir.Admit(ctx, &weirv1.AdmitRequest{Tenant: "chat", Model: "large", Input: 500})
	if err != nil || !a.GetAdmitted() {
		return // a.GetRefusal() names the limit.
	}
	// Call a.GetModel() at a.GetPool(), and stop if a.Preempted() closes.
	a.Settle(client.Settlement{Usage: client.Usage{Input: 480, Output: 120}})
}

func ExampleTransport() {
	polite := &http.Client{Transport: &client.Transport{}}
	response, err := polite.Get("http://127.0.0.1:8080/v1/models")
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
}
