import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The Java producer at its defaults. It takes one command a line and answers each with "ok" or an
 * error, so that one JVM serves every round and stays warm.
 */
public class KeyedProducer {
    private final List<byte[]> keys = new ArrayList<>(), values = new ArrayList<>();
    private final AtomicReference<Exception> failure = new AtomicReference<>();
    private KafkaProducer<byte[], byte[]> producer;
    private String topic;

    public static void main(String[] arguments) throws Exception {
        var client = new KeyedProducer();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split("\t");
            switch (words[0]) {
                case "load" -> client.load(Path.of(words[1]));
                case "open" -> client.open(words[1], words[2]);
                case "send" -> client.send(Integer.parseInt(words[1]), Integer.parseInt(words[2]));
                case "close" -> client.producer.close();
                default -> throw new IllegalArgumentException(line);
            }
            System.out.println(client.failure.get() == null ? "ok" : client.failure.get());
        }
    }

    private void load(Path file) throws Exception {
        for (String line : Files.readAllLines(file)) {
            String[] pair = line.split(" ");
            keys.add(pair[0].getBytes());
            values.add(pair[1].getBytes());
        }
    }

    private void open(String servers, String name) {
        topic = name;
        Map<String, Object> settings = Map.of("bootstrap.servers", servers);
        producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private void send(int start, int stop) {
        for (int n = start; n < stop; n++) {
            producer.send(new ProducerRecord<>(topic, keys.get(n), values.get(n)), (where, error) -> {
                if (error != null) failure.set(error);
            });
        }
        producer.flush();
    }
}
