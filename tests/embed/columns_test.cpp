#include "tests/embed/models.hpp"
#include "train/predictions.hpp"
#include "train/trainer.hpp"

namespace opdock::test {
namespace {

embed::Values strings_of(const std::vector<const char*>& strings) {
  embed::Values values;
  values.count = strings.size();
  values.strings = strings.data();
  return values;
}

// A model with three columns, and what `predict` gives for its three rows.
struct TrainedOnColumns {
  TrainedOnColumns() {
    folder.write("rows.csv", "y,age,user,tags\n1,30,Ann,a|b\n0,,7,\n1,52.5,bo,b\n");
    host::Host& trainer = bench.host;
    const train::Job job = train::parse_job(R"({
      "data": {"format": "csv", "train": "rows.csv", "label": "y", "features": {
        "age": {"type": "dense", "columns": "age", "standardize": true, "missing": "mean"},
        "user": {"type": "category"}, "tags": {"type": "category_list"}}},
      "layers": [{"type": "EmbeddingBag", "name": "a", "inputs": ["user"]},
                 {"type": "EmbeddingBag", "name": "b", "inputs": ["tags"]},
                 {"type": "Concat", "inputs": ["age", "a", "b"]}, {"type": "FC"}],
      "loss": {"type": "SoftmaxWithLoss"}, "optimizer": {"type": "sgd"},
      "schedule": {"epochs": 1, "batch_size": 3, "rate": 0.1}})",
                                            folder.path + "/job.json", trainer.registry());
    const std::string exported = folder.path + "/model";
    train::run_job(trainer, job, {.output_folder = exported});
    train::Predictions batch(trainer, {exported, {folder.path + "/rows.csv"}});
    REQUIRE(batch.next());
    const std::span scores = batch.output("scores").elements<float>();
    expected.assign(scores.begin(), scores.end());
    REQUIRE_OK(model.open(make_host(), exported.c_str()));
    session = make_session(model);
  }

  TemporaryFolder folder;
  Bench bench;
  Floats expected;
  embed::Model model;
  embed::Session session;
};

TEST_CASE_FIXTURE(TrainedOnColumns, "a bundle takes raw strings, numbers and lists") {
  CHECK(std::string(model.column(2)) == "tags");
  CHECK(model.column(3) == nullptr);
  REQUIRE_OK(session.set_column("age", strings_of({"30", nullptr, "52.5"})));
  REQUIRE_OK(session.set_column("user", strings_of({"ann", "7.0", " Bo"})));
  CHECK_FAILS(session.run(), "columns have not been set: tags");
  REQUIRE_OK(session.set_column("tags", strings_of({"a|b", "", "b|new"})));
  REQUIRE_OK(session.run());
  CHECK(output_of(session, "scores") == expected);

  const double ages[] = {30, NAN, 52.5};
  embed::Values numbers;
  numbers.count = 3;
  numbers.numbers = ages;
  numbers.dtype = OPD_FLOAT64;
  REQUIRE_OK(session.set_column("age", numbers));
  const std::vector<const char*> items{"a", "b and more", "b"};
  const size_t item_sizes[] = {1, 1, 1};
  int32_t list_sizes[] = {2, 0, 1};
  embed::Values lists = strings_of(items);
  lists.string_sizes = item_sizes;
  lists.list_count = 3;
  lists.list_sizes = list_sizes;
  REQUIRE_OK(session.set_column("tags", lists));
  Floats buffer(6);
  REQUIRE_OK(session.set_output_buffer("scores", buffer.data(), sizeof(float) * buffer.size()));
  REQUIRE_OK(session.run());
  CHECK(buffer == expected);

  CHECK_FAILS(session.set_column("user", lists), "no lists");
  CHECK_FAILS(session.set_column("usr", numbers), "its columns are age, user, tags");
  list_sizes[2] = 2;
  REQUIRE_OK(session.set_column("tags", lists));
  CHECK_FAILS(session.run(), "does not fit the 3 values");
  REQUIRE_OK(session.set_column("tags", strings_of({"a"})));
  CHECK_FAILS(session.run(), "'age' has 3 rows, but 'tags' has 1");
}

TEST_CASE_FIXTURE(TrainedOnColumns, "a session goes back and forth between columns and inputs") {
  const Floats age{0};
  const std::vector<int32_t> user{0};
  const std::vector<int32_t> one{1};
  const std::vector<int32_t> none{0};
  for (int round = 0; round < 2; ++round) {
    REQUIRE_OK(session.set_input("age", OPD_FLOAT32, {1, 1}, age));
    REQUIRE_OK(session.set_input("user", OPD_INT32, {1}, user));
    REQUIRE_OK(session.set_input("user_lengths", OPD_INT32, {1}, one));
    REQUIRE_OK(session.set_input("tags", OPD_INT32, {0}, none));
    REQUIRE_OK(session.set_input("tags_lengths", OPD_INT32, {1}, none));
    REQUIRE_OK(session.run());
    CHECK(output_of(session, "scores").at(1) == doctest::Approx(expected[3]));
    REQUIRE_OK(session.set_column("age", strings_of({"30"})));
    REQUIRE_OK(session.set_column("user", strings_of({"Ann"})));
    REQUIRE_OK(session.set_column("tags", strings_of({"a|b"})));
    REQUIRE_OK(session.run());
    CHECK(output_of(session, "scores").at(1) == doctest::Approx(expected[1]));
  }
  CHECK((age[0] == 0 && user[0] == 0 && none[0] == 0));
}

TEST_CASE("an input may be a tensor of strings") {
  const embed::Model model = make_model(make_host(), R"(ids lengths = EncodeIds(x))");
  embed::Session session = make_session(model);
  CHECK_FAILS(session.set_column("x", strings_of({"1"})), "takes no raw columns");
  CHECK_FAILS(session.set_strings("x", {3}, strings_of({"1"})), "takes 3 strings");
  REQUIRE_OK(session.set_strings("x", {2}, strings_of({"4 5", "6"})));
  REQUIRE_OK(session.run());
  embed::Tensor ids;
  REQUIRE_OK(session.output("ids", ids));
  CHECK(std::vector(ids.begin<int64_t>(), ids.end<int64_t>()) == std::vector<int64_t>{4, 5, 6});
}

}  // namespace
}  // namespace opdock::test
