// Command clients runs one of three Go Kafka clients. See ../README.md.
package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// A short heartbeat lets members notice a rebalance soon.
const heartbeat = 300 * time.Millisecond

type record struct{ key, value []byte }

type client interface {
	produce(bootstrap, topic, codec string, records []record) error
	// consume shows records until ctx ends, then commits and leaves.
	consume(ctx context.Context, bootstrap, topic, group string) error
}

var clients = map[string]client{
	"franz-go": franzGo{},
	"sarama":   saramaGo{},
	"kafka-go": kafkaGo{},
}

func main() {
	if len(os.Args) != 6 || clients[os.Args[1]] == nil {
		log.Fatal("usage: clients CLIENT produce|consume BOOTSTRAP TOPIC CODEC|GROUP")
	}
	if err := run(clients[os.Args[1]], os.Args[2], os.Args[3], os.Args[4], os.Args[5]); err != nil {
		log.Fatal(err)
	}
}

func run(chosen client, action, bootstrap, topic, codecOrGroup string) error {
	if action == "consume" {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		return chosen.consume(ctx, bootstrap, topic, codecOrGroup)
	}
	var records []record
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		key, value, _ := bytes.Cut(bytes.Clone(lines.Bytes()), []byte("\t"))
		records = append(records, record{key, value})
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return chosen.produce(bootstrap, topic, codecOrGroup, records)
}

func show(key, value []byte) {
	fmt.Printf("%s\t%s\n", key, value)
}
