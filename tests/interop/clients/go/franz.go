package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzGo struct{}

func (franzGo) produce(bootstrap, topic, codec string, records []record) error {
	codecs := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	producer, err := kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.ProducerBatchCompression(codecs[codec]))
	if err != nil {
		return err
	}
	defer producer.Close()
	var messages []*kgo.Record
	for _, each := range records {
		messages = append(messages, &kgo.Record{Topic: topic, Key: each.key, Value: each.value})
	}
	return producer.ProduceSync(context.Background(), messages...).FirstErr()
}

func (franzGo) consume(ctx context.Context, bootstrap, topic, group string) error {
	consumer, err := kgo.NewClient(
		kgo.SeedBrokers(bootstrap),
		kgo.ConsumeTopics(topic),
		kgo.ConsumerGroup(group),
		kgo.HeartbeatInterval(heartbeat),
	)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for {
		fetches := consumer.PollFetches(ctx)
		fetches.EachRecord(func(each *kgo.Record) { show(each.Key, each.Value) })
		if ctx.Err() != nil {
			return consumer.CommitUncommittedOffsets(context.Background())
		}
		if err := fetches.Err(); err != nil {
			return err
		}
	}
}
