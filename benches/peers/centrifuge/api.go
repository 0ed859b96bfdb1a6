package main

import (
	"io"
	"net/http"
	"strconv"

	"github.com/centrifugal/centrifuge"
	// Several times faster than the standard library's.
	"github.com/segmentio/encoding/json"
)

// A publisher takes a request in the shape of Moorline's HTTP API, and gives what to answer.
type publisher func(node *centrifuge.Node, request *http.Request, body []byte) (any, error)

type position struct {
	Offset uint64 `json:"offset"`
}

func api(node *centrifuge.Node, publish publisher) http.HandlerFunc {
	answer := func(request *http.Request) ([]byte, error) {
		body := make([]byte, max(request.ContentLength, 0))
		if _, err := io.ReadFull(request.Body, body); err != nil {
			return nil, err
		}
		result, err := publish(node, request, body)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
	return func(response http.ResponseWriter, request *http.Request) {
		body, err := answer(request)
		if err != nil {
			http.Error(response, err.Error(), http.StatusBadRequest)
			return
		}
		response.Header().Set("Content-Type", "application/json")
		response.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = response.Write(body)
	}
}

func publishOne(node *centrifuge.Node, request *http.Request, body []byte) (any, error) {
	result, err := node.Publish(request.PathValue("channel"), body, withHistory)
	return position{result.Offset}, err
}

func publishBatch(node *centrifuge.Node, _ *http.Request, body []byte) (any, error) {
	var entries []struct {
		Channel string          `json:"channel"`
		Data    json.RawMessage `json:"data"`
	}
	if err := json.Unmarshal(body, &entries); err != nil {
		return nil, err
	}
	positions := make([]position, len(entries))
	for index, entry := range entries {
		result, err := node.Publish(entry.Channel, entry.Data, withHistory)
		if err != nil {
			return nil, err
		}
		positions[index].Offset = result.Offset
	}
	return positions, nil
}
