#include "tests/embed/models.hpp"
#include "tests/support/probes.hpp"

namespace opdock::test {

TEST_CASE("a session prefers an engine, and follows its fallback policy") {
  constexpr opd_plugin_entry_fn kEntries[] = {probes_entry, nullptr};
  embed::HostOptions with_engines;
  with_engines.plugin_entries = kEntries;
  const embed::Model model = make_model(make_host(1, with_engines), "y = Relu(x)");
  const Floats x{1};
  const auto session_for = [&](const char* engine, opdock_fallback fallback) {
    embed::SessionOptions options;
    options.engine = engine;
    options.fallback = fallback;
    embed::Session session = make_session(model, options);
    REQUIRE_OK(set_vector(session, "x", x));
    return session;
  };
  embed::Session served = session_for("PLUS_ONE", OPDOCK_FALLBACK_FAIL);
  REQUIRE_OK(served.run());
  CHECK(output_of(served, "y") == Floats{2});
  embed::Session declined = session_for("PICKY", OPDOCK_FALLBACK_WARN);
  REQUIRE_OK(declined.run());
  CHECK(output_of(declined, "y") == Floats{1});
  CHECK_FAILS(session_for("PICKY", OPDOCK_FALLBACK_FAIL).run(), "'PICKY' declined: it is picky");
}

TEST_CASE("a session's options are checked when it is created") {
  const embed::Model model = affine_model(make_host());
  const char* names[] = {"cpu.fuse_elementwise", nullptr, nullptr};
  embed::SessionOptions options;
  options.disabled_rewrites = names;
  embed::Session session = make_session(model, options);
  const Floats x{1, 2};
  REQUIRE_OK(set_vector(session, "x", x));
  REQUIRE_OK(session.run());
  CHECK(output_of(session, "y") == Floats{4, 7});

  names[1] = "nothing";
  CHECK_FAILS(session.create(model, options), "no plugin has the rewrite 'nothing'");
  names[1] = nullptr;
  options.engine = "NONE";
  CHECK_FAILS(session.create(model, options), "the engine 'NONE'");
  options.fallback = 3;
  CHECK_FAILS(session.create(model, options), "the fallback policy 3 is unknown");
}

}  // namespace opdock::test
