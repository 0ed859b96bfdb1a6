// A small server on centrifuge, the engine of Centrifugo, with history and recovery on.
// It keeps everything in memory and checks no token.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/centrifugal/centrifuge"
)

const (
	historySize = 100
	historyTTL  = 5 * time.Minute
)

var withHistory = centrifuge.WithHistory(historySize, historyTTL)

func main() {
	crowd := flag.Bool("crowd", false, "tune for many connections that are mostly idle")
	flag.Parse()

	node, err := centrifuge.New(centrifuge.Config{ClientChannelLimit: 1000, ClientQueueMaxSize: 16 << 20})
	check(err)
	node.OnConnecting(func(_ context.Context, event centrifuge.ConnectEvent) (centrifuge.ConnectReply, error) {
		return centrifuge.ConnectReply{
			Credentials: &centrifuge.Credentials{UserID: event.Token},
			// Whatever waits for a client shares one write. The default is 16 messages.
			MaxMessagesInFrame: -1,
		}, nil
	})
	node.OnConnect(func(client *centrifuge.Client) { serve(node, client) })
	check(node.Run())

	sockets := centrifuge.WebsocketConfig{UseWriteBufferPool: true}
	if *crowd {
		sockets.ReadBufferSize = 512
		sockets.ProcessCommandsOffReadLoop = true
	}
	http.Handle("/ws", centrifuge.NewWebsocketHandler(node, sockets))
	http.Handle("POST /v1/channels/{channel}/messages", api(node, publishOne))
	http.Handle("POST /v1/messages", api(node, publishBatch))

	collect := make(chan os.Signal, 1)
	signal.Notify(collect, syscall.SIGUSR2)
	go func() {
		for range collect {
			debug.FreeOSMemory()
		}
	}()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	fmt.Printf("ws://%s/ws http://%[1]s\n", listener.Addr())
	check(http.Serve(listener, nil))
}

func serve(node *centrifuge.Node, client *centrifuge.Client) {
	client.OnSubscribe(func(_ centrifuge.SubscribeEvent, answer centrifuge.SubscribeCallback) {
		answer(centrifuge.SubscribeReply{Options: centrifuge.SubscribeOptions{EnableRecovery: true}}, nil)
	})
	client.OnPublish(func(_ centrifuge.PublishEvent, answer centrifuge.PublishCallback) {
		options := centrifuge.PublishOptions{HistorySize: historySize, HistoryTTL: historyTTL}
		answer(centrifuge.PublishReply{Options: options}, nil)
	})
	// A client's publish cannot carry an idempotency key, so that is a call to the method "<channel> <key>".
	client.OnRPC(func(event centrifuge.RPCEvent, answer centrifuge.RPCCallback) {
		channel, key, _ := strings.Cut(event.Method, " ")
		_, err := node.Publish(channel, event.Data, withHistory, centrifuge.WithIdempotencyKey(key))
		answer(centrifuge.RPCReply{}, err)
	})
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
