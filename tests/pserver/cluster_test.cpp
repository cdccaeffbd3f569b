// Whole servers and clients, on a network in memory.
#include <cmath>
#include <deque>
#include <future>
#include <shared_mutex>

#include "host/files/file.hpp"
#include "pserver/client/client.hpp"
#include "pserver/client/roster.hpp"
#include "pserver/protocol/limits.hpp"
#include "pserver/protocol/peers.hpp"
#include "pserver/server/coordinator.hpp"
#include "pserver/server/server.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

using namespace pserver;

constexpr const char* kPlainSgd = R"({"type": "sgd", "rate": 1})";

// A call runs its handler in the caller's thread.
class MemoryNetwork final : public Transport {
 public:
  enum class Fate { delivered, request_lost, reply_lost };

  std::shared_ptr<Channel> connect(const Address& to, const std::optional<TlsFiles>&) override {
    return std::make_shared<Line>(ports_.at(to.port), *this);
  }
  std::unique_ptr<Listener> listen(ListenOptions options) override {
    return std::make_unique<Post>(ports_.at(options.address.port), options);
  }

  std::function<Fate(const wire::Request&)> fate;  // set before there is any traffic

 private:
  struct Port {
    std::shared_mutex mutex;
    std::function<Outgoing(Incoming)> handler;
  };

  static std::vector<std::string_view> views_of(const Outgoing& message) {
    std::vector<std::string_view> views;
    for (const auto& piece : message) views.emplace_back(*piece);
    return views;
  }

  struct Answer final : Call {
    void finish(host::FunctionRef<void(Incoming)> read) override {
      if (reply.empty()) throw Unreachable("the line is dead");
      read(views_of(reply));
    }
    Outgoing reply;
  };

  struct Line final : Channel {
    Line(Port& to, MemoryNetwork& owner) : port(to), network(owner) {}
    std::unique_ptr<Call> start(const char*, const Outgoing& request, Time) override {
      wire::Request parsed;
      decode(views_of(request), parsed);
      const Fate fate = network.fate ? network.fate(parsed) : Fate::delivered;
      auto answer = std::make_unique<Answer>();
      const std::shared_lock lock(port.mutex);
      if (port.handler && fate != Fate::request_lost)
        answer->reply = port.handler(views_of(request));
      if (fate == Fate::reply_lost) answer->reply.clear();
      return answer;
    }
    Port& port;
    MemoryNetwork& network;
  };

  struct Post final : Listener {
    Post(Port& at, const ListenOptions& options) : place(at), number(options.address.port) {
      const std::unique_lock lock(place.mutex);
      place.handler = options.handler;
    }
    ~Post() override {
      const std::unique_lock lock(place.mutex);
      place.handler = nullptr;
    }
    int port() const override { return number; }
    Port& place;
    int number;
  };

  std::array<Port, 8> ports_;
};

using Fate = MemoryNetwork::Fate;

struct Site : Bench {
  Site() : Bench({.threads = 1, .memory_limit = 64 << 20}) {}

  void start(int groups, int servers_per_group) {
    cluster.worker_groups = cluster.server_groups = groups;
    cluster.servers_per_group = servers_per_group;
    cluster.poll_interval = seconds(0.002);
    servers.resize(cluster.server_count());
    for (size_t i = 0; i < servers.size(); ++i)
      cluster.servers.push_back({"localhost", int(i) + 1});
    for (int i = 0; i < cluster.server_count(); ++i) restart(i);
  }
  void restart(int number) {
    servers[number].reset();
    servers[number] = std::make_unique<Server>(host, network, cluster, ServerOptions{number});
  }
  static void fill(Client& client, std::vector<ParameterSpec> parameters, float value = 0) {
    const Floats elements(1 << 16, value);
    const std::vector<const void*> values(parameters.size(), elements.data());
    client.initialize(std::move(parameters), values);
  }
  static Floats pull(Client& client, int parameter = 0) {
    Floats weights(client.layout().parameters()[parameter].shape.count());
    client.transfer({}, std::vector{Pulled{parameter, weights.data()}});
    return weights;
  }
  static void push(Client& client, float value, int parameter = 0) {
    const Floats gradient(client.layout().parameters()[parameter].shape.count(), value);
    client.transfer(std::vector{Pushed{parameter, gradient.data()}}, {});
  }

  const ParameterSpec vector{"w", DType::float32, {3000}, false, kPlainSgd};
  TemporaryFolder folder;
  MemoryNetwork network;
  Cluster cluster;
  std::vector<std::unique_ptr<Server>> servers;
};

}  // namespace

TEST_CASE("a term lasts while it is renewed") {
  Coordinator coordinator(seconds(5));
  const auto at = [](double time) { return Time(seconds(time)); };
  const uint64_t first = coordinator.elect(1, 0, at(0));
  CHECK(coordinator.elect(1, 0, at(1)) == first);
  coordinator.renew(first, at(5));
  CHECK(coordinator.elect(2, 0, at(9)) == 0);
  const uint64_t second = coordinator.elect(2, 0, at(11));
  CHECK(second > first);
  CHECK(coordinator.elect(1, 0, at(12)) == 0);
  CHECK(!coordinator.close(first));
  CHECK(coordinator.close(second));
  CHECK(coordinator.elect(1, 0, at(99)) == 0);
}

TEST_CASE_FIXTURE(Site, "of trainers that start together, one initialises and the others wait") {
  cluster.lease = seconds(60);
  start(2, 2);
  std::atomic<int> elected = 0;
  std::vector<std::future<Floats>> seen(6);
  for (int i = 0; i < 6; ++i) {
    seen[i] = std::async(std::launch::async, [&, i] {
      Client client(network, cluster, i % 2);
      if (client.elect()) fill(client, {vector}, 7.0F * static_cast<float>(++elected));
      return pull(client);
    });
  }
  for (auto& weights : seen) CHECK(weights.get() == Floats(3000, 7));
  CHECK(elected == 1);
}

TEST_CASE_FIXTURE(Site, "another trainer takes over an initialisation that stops halfway") {
  std::optional<Client> second;
  std::atomic<bool> is_cut_off = false;
  // The first one has committed at server 1, and stalls before it reaches server 0.
  network.fate = [&](const wire::Request& request) {
    if (request.kind() == wire::Request::HEARTBEAT) return Fate::request_lost;
    if (request.kind() == wire::Request::COMMIT && request.server() == 0 &&
        !is_cut_off.exchange(true)) {
      CHECK(second->elect());
      fill(*second, {vector}, 2);
    }
    return Fate::delivered;
  };
  cluster.lease = seconds(0.05);
  start(1, 2);
  Client first(network, cluster);
  second.emplace(network, cluster);
  REQUIRE(first.elect());
  CHECK_REFUSED(fill(first, {vector}, 1), "another client has taken it over");
  CHECK(!first.elect());
  CHECK(pull(first) == Floats(3000, 2));
}

TEST_CASE_FIXTURE(Site, "a group keeps its turns in a new run, however fast a later one is") {
  cluster.lease = seconds(60);
  start(3, 1);
  std::deque<Roster> rosters;
  for (int group = 0; group < 3; ++group) rosters.emplace_back(network, cluster, group);
  auto first = std::async(std::launch::async, [&] { return rosters[0].join(0, "", false, true); });
  while (!rosters[2].is_before(0, 1)) rosters[2].beat();
  rosters[1].reach(400);
  rosters[1].beat();
  CHECK(first.get() == 0);
}

TEST_CASE_FIXTURE(Site, "worker groups take turns, stand in for each other, and catch up") {
  cluster.lease = seconds(60);
  start(3, 1);
  cluster.warmup_steps = 2;
  std::deque<Roster> rosters;
  for (int group = 0; group < 3; ++group) rosters.emplace_back(network, cluster, group);
  std::vector<std::future<int64_t>> first_steps(3);
  for (int i = 0; i < 3; ++i) {
    first_steps[i] = std::async(std::launch::async, [&, i] { return rosters[i].join(0); });
  }
  for (auto& step : first_steps) CHECK(step.get() == 0);
  const auto owners = [&] {
    rosters[0].beat();
    std::vector<int> list(9);
    for (int step = 0; step < 9; ++step) list[step] = rosters[0].owner_of(step);
    return list;
  };
  CHECK(owners() == std::vector{0, 0, 2, 0, 1, 2, 0, 1, 2});
  rosters[1].reach(5);
  rosters[1].leave();
  CHECK(owners() == std::vector{0, 0, 2, 0, 1, 2, 0, 2, 2});
  CHECK(rosters[0].is_before(2, 9));
  CHECK(!rosters[0].is_before(1, 9));
  rosters[2].reach(6);
  rosters[2].beat();
  CHECK(rosters.emplace_back(network, cluster, 1).join(0) == 6);
  CHECK(owners() == std::vector{0, 0, 2, 0, 1, 2, 0, 1, 2});
}

TEST_CASE_FIXTURE(Site, "groups share dense and sparse updates over a network that loses a third") {
  std::atomic<uint32_t> calls = 0;
  network.fate = [&](const wire::Request&) {
    const uint32_t draw = (++calls * 2654435761U >> 16) % 6;
    return draw == 0 ? Fate::request_lost : draw == 1 ? Fate::reply_lost : Fate::delivered;
  };
  start(3, 2);
  const ParameterSpec table{"t", DType::float32, {1000, 3}, true, kPlainSgd};
  std::deque<Client> clients;
  for (int group = 0; group < 3; ++group) clients.emplace_back(network, cluster, group);
  REQUIRE(clients[0].elect());
  fill(clients[0], {vector, table});
  std::vector<std::future<void>> work(6);
  for (int i = 0; i < 6; ++i) {
    work[i] = std::async(std::launch::async, [&, i] {
      const Floats ones(3000, 1);
      const std::vector<int64_t> rows{999, i, 999};
      for (int step = 0; step < 50; ++step) {
        clients[i / 2].transfer(std::vector<Pushed>{{0, ones.data()}, {1, ones.data(), rows}}, {});
      }
    });
  }
  for (auto& each : work) each.get();
  clients[0].settle();
  Floats expected(3000);
  std::fill_n(expected.begin(), 18, -50);
  std::fill_n(expected.end() - 3, 3, -600);
  for (Client& client : clients) {
    CHECK(pull(client) == Floats(3000, -300));
    CHECK(pull(client, 1) == expected);
  }
}

TEST_CASE_FIXTURE(Site, "a sliced table takes the steps of a whole one") {
  start(1, 3);
  const char* adam = R"({"type": "adam", "rate": 0.1, "weight_decay": 0.1})";
  Client client(network, cluster);
  REQUIRE(client.elect());
  fill(client, {{"t", DType::float32, {300, 2}, true, adam}}, 1);
  REQUIRE(client.layout().slices().size() == 3);
  const Floats gradient{1, -2};
  for (const int64_t row : {0, 0, 0, 299}) {
    client.transfer(std::vector{Pushed{0, gradient.data(), std::span(&row, 1)}}, {});
  }
  Floats weights(6);
  const std::vector<int64_t> rows{299, 150, 299};
  client.transfer({}, std::vector{Pulled{0, weights.data(), rows}});
  // Its first gradient comes in the fourth step, and is corrected as such.
  const auto step = static_cast<float>(0.1 * std::sqrt(1 - std::pow(0.999, 4)) /
                                       (1 - std::pow(0.9, 4)) * 0.1 / std::sqrt(0.001));
  check_near(weights, {1 - step, 1 + step, 1, 1, 1 - step, 1 + step}, 1e-4);
}

TEST_CASE_FIXTURE(Site, "multipliers travel with a parameter, and a push may bring its rate") {
  start(1, 1);
  const char* decaying = R"({"type": "sgd", "rate": 0.5, "weight_decay": 0.25})";
  Client owner(network, cluster);
  REQUIRE(owner.elect());
  fill(owner,
       {{"plain", DType::float32, {1}, false, decaying},
        {"fast", DType::float32, {1}, false, decaying, 2, 0},
        {"frozen", DType::float32, {1}, false, decaying, 0, 1}},
       4);
  Client other(network, cluster);
  CHECK(other.layout().parameters()[1].rate_multiplier == 2);
  for (int i = 0; i < 3; ++i) push(other, 3, i);
  CHECK(Floats{pull(other, 0)[0], pull(other, 1)[0], pull(other, 2)[0]} == Floats{2, 1, 4});
  float both = 3;
  other.transfer(std::vector{Pushed{1, &both}}, std::vector{Pulled{1, &both}}, 2.0F);
  CHECK(both == -11);
}

TEST_CASE_FIXTURE(Site, "a restarted server goes on from its checkpoint") {
  cluster.checkpoint_folder = folder.path;
  cluster.checkpoint_interval = seconds(1000);
  std::atomic<bool> crashes = false;
  std::atomic<int> attempts = 0;
  // It applies a push, saves it, and dies before it has answered.
  network.fate = [&](const wire::Request& request) {
    if (!crashes || request.kind() != wire::Request::TRANSFER) return Fate::delivered;
    if (++attempts == 1) return Fate::reply_lost;
    crashes = false;
    servers[0]->stop();
    return restart(0), Fate::delivered;
  };
  start(1, 1);
  Client client(network, cluster);
  REQUIRE(client.elect());
  fill(
      client,
      {{"w", DType::float32, {4}, false, R"({"type": "momentum_sgd", "rate": 1, "momentum": 0.5})"},
       {"stored", DType::float32, {2}}},
      8);
  crashes = true;
  push(client, 2);
  CHECK(servers[0]->is_restored());
  CHECK(pull(client) == Floats(4, 6));
  push(client, 0);
  client.checkpoint();
  CHECK(pull(client) == Floats(4, 5));
  restart(0);
  CHECK(pull(client) == Floats(4, 5));
  CHECK(pull(client, 1) == Floats(2, 8));
  CHECK(!Client(network, cluster).elect());

  const std::string saved = host::read_file(folder.path + "/server-0.checkpoint", 1 << 20);
  for (size_t at = 0; at < saved.size(); at += 7) {
    folder.write("server-0.checkpoint", saved.substr(0, at));
    CHECK_REFUSED(restart(0), "server-0.checkpoint: it is");
    std::string damaged = saved;
    damaged[at] ^= 0x40;
    folder.write("server-0.checkpoint", damaged);
    CHECK_REFUSED(restart(0), "server-0.checkpoint: it is");
  }
  folder.write("server-0.checkpoint", saved);
  cluster.servers_per_group = 2;
  CHECK_REFUSED(restart(0), "written by server 0 of 1 x 1, and this is server 0 of 1 x 2");
}

TEST_CASE_FIXTURE(Site, "a push that is repeated across a replica's crash counts once") {
  cluster.checkpoint_folder = folder.path;
  cluster.checkpoint_interval = seconds(1000);
  std::optional<Client> observer;
  std::atomic<int> attempts = -1;
  // Server 1 passes the push on, and dies before it has answered or saved it.
  network.fate = [&](const wire::Request& request) {
    if (attempts < 0 || request.kind() != wire::Request::TRANSFER) return Fate::delivered;
    if (++attempts == 1) return Fate::reply_lost;
    attempts = -1;
    observer->settle();
    return restart(1), Fate::delivered;
  };
  start(2, 1);
  observer.emplace(network, cluster, 0);
  Client client(network, cluster, 1);
  REQUIRE(client.elect());
  fill(client, {vector, {"v", DType::float32, {3000}, false, kPlainSgd}});
  const Floats ones(3000, 1);
  attempts = 0;
  client.transfer(std::vector<Pushed>{{0, ones.data()}, {1, ones.data()}}, {});
  client.settle();
  for (const int parameter : {0, 1}) CHECK(pull(client, parameter) == Floats(3000, -1));
  servers.clear();
}

TEST_CASE_FIXTURE(Site, "a server that is lost, or has lost its parameters, is named") {
  start(1, 2);
  Client client(network, cluster);
  REQUIRE(client.elect());
  fill(client, {vector});
  push(client, 1);
  restart(0);
  CHECK_REFUSED(push(client, 1), "server 0 at localhost:1: it has lost its parameters");
  Client next(network, cluster);
  REQUIRE(next.elect());
  CHECK_REFUSED(fill(next, {vector}), "server 1 at localhost:2: it holds trained parameters");
  servers[0].reset();
  cluster.timeout = seconds(0.05);
  CHECK_REFUSED(Client(network, cluster).elect(),
                "gave up on server 0 at localhost:1 after 0.05 s");
}

TEST_CASE_FIXTURE(Site, "a server refuses what is past its limits or malformed, and stays usable") {
  start(1, 1);
  Client client(network, cluster);
  REQUIRE(client.elect());
  CHECK_REFUSED(fill(client, {{"w", DType::float32, {1 << 30}}}), "memory");
  REQUIRE(client.elect());
  CHECK_REFUSED(fill(client, {{"w", DType::float32, {1}, false, R"({"type": "Save", "rate": 1})"}}),
                "Save is no optimizer");
  uint64_t term = 0;
  network.fate = [&](const wire::Request& request) {
    if (request.kind() == wire::Request::COMMIT) term = request.term();
    return Fate::delivered;
  };
  REQUIRE(client.elect());
  fill(client, {{"t", DType::float32, {4, 2}, true, kPlainSgd}});

  Peers peers(network, cluster);
  const auto send = [&](uint32_t slice, const std::vector<uint32_t>& rows, size_t bytes) {
    wire::Request request = request_of(wire::Request::TRANSFER);
    request.set_term(term);
    request.set_payload(std::string(bytes, 1));
    wire::Part& part = *request.mutable_transfer()->add_gradients();
    part.set_slice(slice);
    part.set_is_by_row(true);
    part.mutable_rows()->Add(rows.begin(), rows.end());
    peers.ask(0, request);
  };
  CHECK_REFUSED(send(1, {0}, 8), "does not hold the slice 1");
  CHECK_REFUSED(send(0, {4}, 8), "below 4");
  CHECK_REFUSED(send(0, {1, 1}, 16), "ascending");
  CHECK_REFUSED(send(0, {1}, 4), "should have 8 bytes, not 4");
  CHECK_REFUSED(send(0, {1}, kMaxMessageBytes), "larger than the limit");
  CHECK(pull(client) == Floats(8, 0));

  cluster.servers_per_group = 2;
  cluster.servers.push_back(cluster.servers[0]);
  CHECK_REFUSED(Client(network, cluster).elect(), "both need the same cluster file");
  CHECK_REFUSED(Server(host, network, cluster, {0, Address::parse("0.0.0.0:5")}), "--insecure");
}

}  // namespace opdock::test
