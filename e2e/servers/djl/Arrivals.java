import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import ai.djl.serving.plugins.RequestHandler;
import com.google.gson.Gson;
import io.netty.channel.ChannelHandlerContext;
import io.netty.handler.codec.http.FullHttpRequest;
import io.netty.handler.codec.http.HttpMethod;
import io.netty.handler.codec.http.QueryStringDecoder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.Map;

/**
 * A DJL Serving plugin that decides nothing. It tells model.py when each request arrived, and writes the truth
 * about those whose clients left before model.py saw them.
 */
public class Arrivals implements RequestHandler<Void> {
    private static final Path TRUTH = Path.of(System.getenv("TRUTH_FILE"));

    @Override
    public boolean acceptInboundMessage(Object message) {
        return ((FullHttpRequest) message).method().equals(HttpMethod.POST);
    }

    @Override
    public Void handleRequest(
            ChannelHandlerContext context, FullHttpRequest request, QueryStringDecoder query, String[] path) {
        double arrived = now();
        String id = request.headers().get("X-Request-Id", "");
        Path started = TRUTH.resolveSibling("started-" + System.nanoTime()); // model.py makes it
        request.headers().set("X-Arrived", Double.toString(arrived)).set("X-Started-File", started.toString());
        context.channel().closeFuture().addListener(closed -> {
            if (!Files.exists(started)) {
                write(Map.of("id", id, "arrived", arrived, "ended", now(), "aborted", true));
            }
        });
        context.fireChannelRead(request.retain());
        return null;
    }

    private static void write(Map<String, Object> line) throws IOException {
        Files.writeString(TRUTH, new Gson().toJson(line) + "\n", CREATE, APPEND);
    }

    private static double now() {
        Instant now = Instant.now();
        return now.getEpochSecond() + now.getNano() / 1e9;
    }
}
