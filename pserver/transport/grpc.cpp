// The transport on gRPC. It uses gRPC's C interface, which passes bytes without copying them, and
// whose headers compile in a fraction of the time.
#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpc/support/alloc.h>
#include <grpc/support/log.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include <cstdlib>
#include <shared_mutex>

#include "host/files/file.hpp"
#include "pserver/protocol/limits.hpp"
#include "pserver/protocol/transport.hpp"
#include "pserver/transport/local_users.hpp"

namespace opdock::pserver {
namespace {

constexpr int64_t kLargestPemFile = 1 << 22;
// gRPC closes connections rather than buffer more than this for a server.
constexpr size_t kServerBufferBytes = size_t{1} << 30;
constexpr int kCallsPerConnection = 64;

template <auto kRelease>
struct Releaser {
  template <class T>
  void operator()(T* pointer) const {
    kRelease(pointer);
  }
};
using ByteBuffer = std::unique_ptr<grpc_byte_buffer, Releaser<grpc_byte_buffer_destroy>>;

gpr_timespec never() { return gpr_inf_future(GPR_CLOCK_MONOTONIC); }

gpr_timespec timespec_of(Time time) {
  const auto wait = std::chrono::duration_cast<std::chrono::microseconds>(time - Clock::now());
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(wait.count(), GPR_TIMESPAN));
}

std::string_view view_of(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

ByteBuffer buffer_of(const Outgoing& message) {
  using Piece = Outgoing::value_type;
  std::vector<grpc_slice> slices;
  slices.reserve(message.size());
  for (const Piece& piece : message) {
    slices.push_back(grpc_slice_new_with_user_data(
        const_cast<char*>(piece->data()), piece->size(),
        [](void* owner) { delete static_cast<Piece*>(owner); }, new Piece(piece)));
  }
  ByteBuffer buffer(grpc_raw_byte_buffer_create(slices.data(), slices.size()));
  for (const grpc_slice& slice : slices) grpc_slice_unref(slice);
  return buffer;
}

std::vector<std::string_view> pieces_of(grpc_byte_buffer* buffer) {
  std::vector<std::string_view> pieces;
  grpc_byte_buffer_reader reader;
  if (grpc_byte_buffer_reader_init(&reader, buffer) == 0) return pieces;
  for (grpc_slice* slice = nullptr; grpc_byte_buffer_reader_peek(&reader, &slice) != 0;) {
    pieces.push_back(view_of(*slice));
  }
  grpc_byte_buffer_reader_destroy(&reader);
  return pieces;
}

grpc_arg integer_argument(const char* key, int64_t value) {
  grpc_arg argument{GRPC_ARG_INTEGER, const_cast<char*>(key)};
  argument.value.integer = static_cast<int>(value);
  return argument;
}

std::vector<grpc_arg> common_arguments() {
  return {
      integer_argument(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMaxMessageBytes + 16),
      // A new connection need not first learn that the messages are large.
      integer_argument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2 * kUsualMessageBytes),
      integer_argument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kUsualMessageBytes),
      integer_argument(GRPC_ARG_HTTP2_BDP_PROBE, 0),
      // Compressed, a message could grow far past the limit.
      integer_argument(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE),
      integer_argument(GRPC_ARG_ENABLE_CHANNELZ, 0)};
}

std::string read_pem(const std::string& path, const char* what) {
  std::string text = host::read_file(path, kLargestPemFile);
  require(text.find(concat(what, "-----")) != std::string::npos, path, " holds no ", what,
          " in PEM format");
  return text;
}

struct Pem {
  explicit Pem(const TlsFiles& files)
      : authority(read_pem(files.authority, "CERTIFICATE")),
        certificate(read_pem(files.certificate, "CERTIFICATE")),
        key(read_pem(files.key, "PRIVATE KEY")) {}

  std::string authority;
  std::string certificate;
  std::string key;
  grpc_ssl_pem_key_cert_pair pair{key.c_str(), certificate.c_str()};
};

class GrpcCall final : public Call {
 public:
  GrpcCall(grpc_channel* channel, const char* method, const Outgoing& request, Time deadline,
           bool is_stream)
      : is_stream_(is_stream),
        request_(buffer_of(request)),
        queue_(grpc_completion_queue_create_for_pluck(nullptr)),
        call_(grpc_channel_create_call(channel, nullptr, GRPC_PROPAGATE_DEFAULTS, queue_,
                                       grpc_slice_from_static_string(method), nullptr,
                                       timespec_of(deadline), nullptr)) {
    grpc_op ops[] = {{GRPC_OP_SEND_INITIAL_METADATA},  {GRPC_OP_SEND_MESSAGE},
                     {GRPC_OP_RECV_INITIAL_METADATA},  {GRPC_OP_RECV_MESSAGE},
                     {GRPC_OP_SEND_CLOSE_FROM_CLIENT}, status_operation()};
    ops[1].data.send_message = {request_.get()};
    ops[2].data.recv_initial_metadata = {&headers_};
    ops[3].data.recv_message = {&reply_};
    begin(std::span(ops).first(is_stream ? 4 : 6));
  }
  GrpcCall(const GrpcCall&) = delete;
  GrpcCall& operator=(const GrpcCall&) = delete;

  ~GrpcCall() override {
    if (is_running_) grpc_call_cancel(call_, nullptr);
    wait();
    grpc_byte_buffer_destroy(reply_);
    grpc_slice_unref(details_);
    grpc_metadata_array_destroy(&headers_);
    grpc_metadata_array_destroy(&trailers_);
    grpc_call_unref(call_);
    grpc_completion_queue_shutdown(queue_);
    grpc_completion_queue_destroy(queue_);
  }

  void finish(host::FunctionRef<void(Incoming)> read) override {
    wait();
    if (is_stream_) {
      if (reply_ != nullptr) return read(pieces_of(reply_));
      grpc_op ops[] = {status_operation()};
      begin(ops);
      wait();
    }
    if (status_ == GRPC_STATUS_UNIMPLEMENTED) fail("another kind of service is listening there");
    if (status_ == GRPC_STATUS_PERMISSION_DENIED) fail(view_of(details_));
    if (status_ != GRPC_STATUS_OK || reply_ == nullptr) {
      const std::string_view details = view_of(details_);
      throw Unreachable(details.empty() ? "it gave no reply" : std::string(details));
    }
    read(pieces_of(reply_));
  }

 private:
  grpc_op status_operation() {
    grpc_op op{GRPC_OP_RECV_STATUS_ON_CLIENT};
    op.data.recv_status_on_client = {&trailers_, &status_, &details_, nullptr};
    return op;
  }

  void begin(std::span<grpc_op> ops) {
    is_running_ =
        grpc_call_start_batch(call_, ops.data(), ops.size(), this, nullptr) == GRPC_CALL_OK;
  }

  void wait() {
    if (std::exchange(is_running_, false)) {
      grpc_completion_queue_pluck(queue_, this, never(), nullptr);
    }
  }

  const bool is_stream_;
  ByteBuffer request_;
  grpc_completion_queue* queue_;
  grpc_call* call_;
  grpc_metadata_array headers_{};
  grpc_metadata_array trailers_{};
  grpc_byte_buffer* reply_ = nullptr;
  grpc_status_code status_ = GRPC_STATUS_UNKNOWN;
  grpc_slice details_ = grpc_empty_slice();
  bool is_running_ = false;
};

class GrpcChannel final : public Channel {
 public:
  GrpcChannel(const Address& address, const std::optional<TlsFiles>& tls) {
    std::unique_ptr<grpc_channel_credentials, Releaser<grpc_channel_credentials_release>> secrets;
    if (tls) {
      Pem pem(*tls);
      secrets.reset(
          grpc_ssl_credentials_create(pem.authority.c_str(), &pem.pair, nullptr, nullptr));
    } else {
      secrets.reset(grpc_insecure_credentials_create());
    }
    std::vector<grpc_arg> list = common_arguments();
    // The caller repeats what fails, on a channel that shares nothing with the failed one.
    list.insert(list.end(), {integer_argument(GRPC_ARG_ENABLE_RETRIES, 0),
                             integer_argument(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
                             integer_argument(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1),
                             integer_argument(GRPC_ARG_ENABLE_HTTP_PROXY, 0)});
    const grpc_channel_args arguments{list.size(), list.data()};
    const char* scheme = address.kind == Address::Kind::name   ? "dns:///"
                         : address.kind == Address::Kind::ipv4 ? "ipv4:"
                                                               : "ipv6:";
    channel_.reset(
        grpc_channel_create((scheme + address.text()).c_str(), secrets.get(), &arguments));
  }

  std::unique_ptr<Call> start(const char* method, const Outgoing& request, Time deadline) override {
    return std::make_unique<GrpcCall>(channel_.get(), method, request, deadline, false);
  }
  std::unique_ptr<Call> start_stream(const char* method, const Outgoing& request,
                                     Time deadline) override {
    return std::make_unique<GrpcCall>(channel_.get(), method, request, deadline, true);
  }

 private:
  std::unique_ptr<grpc_channel, Releaser<grpc_channel_destroy>> channel_;
};

// One call at a server. It is the tag of its operations, of which one batch at a time is running.
struct ServedCall {
  enum class Stage { awaited, reading, answering };

  ServedCall() { grpc_call_details_init(&details); }
  ServedCall(const ServedCall&) = delete;
  ServedCall& operator=(const ServedCall&) = delete;
  ~ServedCall() {
    grpc_byte_buffer_destroy(request);
    grpc_call_details_destroy(&details);
    grpc_metadata_array_destroy(&headers);
    if (call != nullptr) grpc_call_unref(call);
  }

  Stage stage = Stage::awaited;
  grpc_call* call = nullptr;
  grpc_call_details details{};
  grpc_metadata_array headers{};
  grpc_byte_buffer* request = nullptr;
  ByteBuffer reply;
  int is_cancelled = 0;
};

class GrpcListener final : public Listener {
 public:
  explicit GrpcListener(ListenOptions options) : options_(std::move(options)) {
    std::unique_ptr<grpc_server_credentials, Releaser<grpc_server_credentials_release>> secrets;
    if (options_.tls) {
      Pem pem(*options_.tls);
      secrets.reset(grpc_ssl_server_credentials_create_ex(
          pem.authority.c_str(), &pem.pair, 1,
          GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, nullptr));
    } else {
      secrets.reset(grpc_insecure_server_credentials_create());
    }
    if (options_.admits_only_own_user) users_.emplace();
    create_server();
    port_ = grpc_server_add_http2_port(server_, options_.address.text().c_str(), secrets.get());
    if (port_ == 0) {
      grpc_server_destroy(server_);
      fail("cannot listen on ", options_.address.text(),
           ": it is in use or no address of this machine",
           options_.tls ? ", or the key does not fit the certificate" : "");
    }
    options_.address.port = port_;
    queue_ = grpc_completion_queue_create_for_next(nullptr);
    grpc_server_register_completion_queue(server_, queue_, nullptr);
    grpc_server_start(server_);
    for (int i = 0; i < options_.threads; ++i) {
      await_call();
      threads_.emplace_back([this] { serve(); });
    }
  }
  GrpcListener(const GrpcListener&) = delete;
  GrpcListener& operator=(const GrpcListener&) = delete;

  ~GrpcListener() override {
    {
      const std::unique_lock lock(starting_);
      is_stopping_ = true;
    }
    grpc_server_shutdown_and_notify(server_, queue_, this);
    grpc_server_cancel_all_calls(server_);
    for (std::thread& thread : threads_) thread.join();
    grpc_server_destroy(server_);
    grpc_completion_queue_destroy(queue_);
  }

  int port() const override { return port_; }

 private:
  void create_server() {
    const std::unique_ptr<grpc_resource_quota, Releaser<grpc_resource_quota_unref>> quota(
        grpc_resource_quota_create("opdock"));
    grpc_resource_quota_resize(quota.get(), kServerBufferBytes);
    grpc_arg quota_argument{GRPC_ARG_POINTER, const_cast<char*>(GRPC_ARG_RESOURCE_QUOTA)};
    quota_argument.value.pointer = {quota.get(), grpc_resource_quota_arg_vtable()};
    std::vector<grpc_arg> list = common_arguments();
    // Two servers on one port would each get some of the clients.
    list.insert(list.end(), {quota_argument, integer_argument(GRPC_ARG_ALLOW_REUSEPORT, 0),
                             integer_argument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kCallsPerConnection),
                             integer_argument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000),
                             integer_argument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000)});
    const grpc_channel_args arguments{list.size(), list.data()};
    server_ = grpc_server_create(&arguments, nullptr);
  }

  // Gives the call to gRPC, unless the queue may be closing.
  template <class Start>
  void hand_over(std::unique_ptr<ServedCall> call, const Start& start) {
    const std::shared_lock lock(starting_);
    if (is_stopping_) return;
    ServedCall* tag = call.release();
    if (start(tag) != GRPC_CALL_OK) delete tag;
  }

  void await_call() {
    hand_over(std::make_unique<ServedCall>(), [&](ServedCall* c) {
      return grpc_server_request_call(server_, &c->call, &c->details, &c->headers, queue_, queue_,
                                      c);
    });
  }

  void run(std::unique_ptr<ServedCall> call, ServedCall::Stage stage, std::span<grpc_op> ops) {
    call->stage = stage;
    hand_over(std::move(call), [&](ServedCall* c) {
      return grpc_call_start_batch(c->call, ops.data(), ops.size(), c, nullptr);
    });
  }

  bool admits(const ServedCall& call) {
    if (!users_) return true;
    const std::unique_ptr<char, Releaser<gpr_free>> peer(grpc_call_get_peer(call.call));
    return users_->is_own(peer.get(), options_.address);
  }

  void read(std::unique_ptr<ServedCall> call) {
    if (!admits(*call)) {
      grpc_call_cancel_with_status(call->call, GRPC_STATUS_PERMISSION_DENIED,
                                   "it serves only the user who started it; others need 'tls' in "
                                   "the cluster file, or a server with --insecure",
                                   nullptr);
      return;
    }
    grpc_op ops[] = {{GRPC_OP_RECV_MESSAGE}};
    ops[0].data.recv_message = {&call->request};
    run(std::move(call), ServedCall::Stage::reading, ops);
  }

  void answer(std::unique_ptr<ServedCall> call) {
    const bool is_ours = view_of(call->details.method) == options_.method;
    if (is_ours) call->reply = buffer_of(options_.handler(pieces_of(call->request)));
    grpc_byte_buffer_destroy(std::exchange(call->request, nullptr));
    grpc_op ops[] = {{GRPC_OP_SEND_INITIAL_METADATA},
                     {GRPC_OP_SEND_STATUS_FROM_SERVER},
                     {GRPC_OP_RECV_CLOSE_ON_SERVER},
                     {GRPC_OP_SEND_MESSAGE}};
    ops[1].data.send_status_from_server = {
        0, nullptr, is_ours ? GRPC_STATUS_OK : GRPC_STATUS_UNIMPLEMENTED, nullptr};
    ops[2].data.recv_close_on_server = {&call->is_cancelled};
    ops[3].data.send_message = {call->reply.get()};
    run(std::move(call), ServedCall::Stage::answering, std::span(ops).first(is_ours ? 4 : 3));
  }

  void serve() {
    for (;;) {
      const grpc_event event = grpc_completion_queue_next(queue_, never(), nullptr);
      if (event.type == GRPC_QUEUE_SHUTDOWN) return;
      if (event.tag == this) {
        grpc_completion_queue_shutdown(queue_);
        continue;
      }
      std::unique_ptr<ServedCall> call(static_cast<ServedCall*>(event.tag));
      if (call->stage == ServedCall::Stage::awaited) {
        await_call();
        if (event.success != 0) read(std::move(call));
      } else if (call->stage == ServedCall::Stage::reading && call->request != nullptr) {
        answer(std::move(call));
      }
    }
  }

  ListenOptions options_;
  std::optional<LocalUsers> users_;
  grpc_server* server_ = nullptr;
  grpc_completion_queue* queue_ = nullptr;
  int port_ = 0;
  std::shared_mutex starting_;
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

class GrpcTransport final : public Transport {
 public:
  // gRPC is never shut down: it would race with the end of the process.
  GrpcTransport() { grpc_init(); }

  std::shared_ptr<Channel> connect(const Address& address,
                                   const std::optional<TlsFiles>& tls) override {
    return std::make_shared<GrpcChannel>(address, tls);
  }
  std::unique_ptr<Listener> listen(ListenOptions options) override {
    return std::make_unique<GrpcListener>(std::move(options));
  }
};

}  // namespace

Transport& grpc_transport() {
  static GrpcTransport transport;
  return transport;
}

}  // namespace opdock::pserver
