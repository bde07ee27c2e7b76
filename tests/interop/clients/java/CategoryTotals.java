import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.connect.json.JsonDeserializer;
import org.apache.kafka.connect.json.JsonSerializer;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;

/**
 * A Kafka Streams application that writes, for each order, its category's running count and sum.
 * Orders come keyed by customer, so it repartitions them, and its store has a changelog.
 *
 * <p>Arguments: the input topic, the output topic, then Streams settings as NAME=VALUE.
 */
public final class CategoryTotals {
  private CategoryTotals() {}

  public static void main(String[] arguments) {
    Properties settings = new Properties();
    for (int index = 2; index < arguments.length; index++) {
      String[] setting = arguments[index].split("=", 2);
      settings.put(setting[0], setting[1]);
    }
    Serde<String> text = Serdes.String();
    Serde<JsonNode> json = Serdes.serdeFrom(new JsonSerializer(), new JsonDeserializer());

    StreamsBuilder builder = new StreamsBuilder();
    builder
        .stream(arguments[0], Consumed.with(text, json))
        .groupBy((customer, order) -> order.get("category").asText(), Grouped.with(text, json))
        .aggregate(
            JsonNodeFactory.instance::objectNode, CategoryTotals::add, Materialized.with(text, json))
        .toStream()
        .to(arguments[1], Produced.with(text, json));

    KafkaStreams streams = new KafkaStreams(builder.build(), settings);
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  private static JsonNode add(String category, JsonNode order, JsonNode total) {
    long cents = Math.round(order.get("total_amount").asDouble() * 100);
    return JsonNodeFactory.instance
        .objectNode()
        .put("category", category)
        .put("order_id", order.get("order_id").asText())
        .put("orders", total.path("orders").asLong() + 1)
        .put("cents", total.path("cents").asLong() + cents);
  }
}
