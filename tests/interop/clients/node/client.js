// Runs kafkajs. See ../README.md.
import { text } from "node:stream/consumers";
import kafkajs from "kafkajs";

const [action, bootstrap, topic, codecOrGroup] = process.argv.slice(2);
const kafka = new kafkajs.Kafka({ brokers: [bootstrap], logLevel: kafkajs.logLevel.NOTHING });

/** @param {string} codec */
async function produce(codec) {
  const messages = (await text(process.stdin))
    .trimEnd()
    .split("\n")
    .map((line) => line.split("\t"))
    .map(([key, value]) => ({ key, value }));
  const { GZIP, None } = kafkajs.CompressionTypes;
  const producer = kafka.producer({ idempotent: true });
  await producer.connect();
  await producer.send({ topic, messages, compression: codec === "gzip" ? GZIP : None });
  await producer.disconnect();
}

/** @param {string} groupId */
async function consume(groupId) {
  const consumer = kafka.consumer({ groupId, heartbeatInterval: 300, maxWaitTimeInMs: 300 });
  process.once("SIGTERM", () => consumer.disconnect());
  await consumer.connect();
  await consumer.subscribe({ topics: [topic], fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ message }) => console.log(`${message.key}\t${message.value}`),
  });
}

await (action === "produce" ? produce : consume)(codecOrGroup);
