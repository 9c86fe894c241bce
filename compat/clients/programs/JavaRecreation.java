import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sends once, deletes the topic and creates it again, sends twice, and prints the offsets. */
public class JavaRecreation {
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> common =
                Map.of("bootstrap.servers", arguments[0], "enable.metrics.push", false);
        try (var admin = Admin.create(common)) {
            for (String kind : List.of("idempotent", "transactional")) {
                String topic = arguments[1] + "-" + kind;
                var wanted = List.of(new NewTopic(topic, 1, (short) 1));
                admin.createTopics(wanted).all().get();
                boolean commits = kind.equals("transactional");
                var settings = new HashMap<>(common);
                if (commits) settings.put("transactional.id", topic);
                var text = new StringSerializer();
                try (var producer = new KafkaProducer<>(settings, text, text)) {
                    if (commits) producer.initTransactions();
                    String line = kind + ":";
                    for (int sent = 0; sent < 3; sent++) {
                        if (sent == 1) {
                            admin.deleteTopics(List.of(topic)).all().get();
                            admin.createTopics(wanted).all().get();
                        }
                        if (commits) producer.beginTransaction();
                        line += " " + producer.send(new ProducerRecord<>(topic, "v")).get().offset();
                        if (commits) producer.commitTransaction();
                    }
                    System.out.println(line);
                }
            }
        }
    }
}
