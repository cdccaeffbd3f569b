#include <malloc.h>

#include <fstream>
#include <numeric>
#include <random>

#include "host/files/file.hpp"
#include "tests/support/support.hpp"
#include "train/data/batch_stream.hpp"
#include "train/formats/csv_records.hpp"
#include "train/formats/data_section.hpp"
#include "train/run/evaluation.hpp"

namespace opdock::test {
namespace {

using Ids = std::vector<int64_t>;

TEST_CASE("the AUC stays close when there are more scores than it keeps apart") {
  // The positives' density is 2x on [0, 1] and the negatives' is even, so the area is 2/3.
  constexpr int kEach = 600'000;
  train::AreaUnderCurve curve;
  for (int64_t i = 0; i < kEach; ++i) {
    const float share = (static_cast<float>(i * 7919 % kEach) + 0.5F) / kEach;
    curve.add(share, false);
    curve.add(std::sqrt(share), true);
  }
  CHECK(curve.value().value_or(0) == doctest::Approx(2.0 / 3).epsilon(1e-4));
}

// A CSV file with a list of ids in each row.
struct IdFile {
  explicit IdFile(const std::string& rows) {
    folder.write("ids.csv", "y,ids\n" + rows);
    const host::Json section = host::parse_json(R"({"format": "csv", "train": "ids.csv",
        "label": "y", "features": {"ids": {"type": "id_list"}}})");
    data = train::parse_data_section(host::JsonPath(section), folder.path)();
  }

  // Each row holds its own number, `width` times.
  static std::string numbered(int count, int width = 1) {
    std::string rows;
    for (int row = 0; row < count; ++row) {
      rows += "a,";
      for (int i = 0; i < width; ++i) rows += concat(row, " ");
      rows += "\n";
    }
    return rows;
  }

  // The first id of each example.
  std::vector<Ids> batches(const train::StreamOptions& options) const {
    std::vector<Ids> all;
    train::BatchStream stream(data.schema, *data.train, options);
    while (const train::Batch* batch = stream.next()) {
      Ids& ids = all.emplace_back();
      for (int64_t i = 0; i < batch->examples.size(); ++i) {
        ids.push_back(train::elements_of<int64_t>(batch->examples.features[0][i]).front());
      }
    }
    return all;
  }

  Ids order(const train::StreamOptions& options) const {
    Ids all;
    for (const Ids& ids : batches(options)) all.insert(all.end(), ids.begin(), ids.end());
    return all;
  }

  TemporaryFolder folder;
  train::TrainingData data;
};

constexpr int kRows = 600;
constexpr int kIdsInRow = 50;  // so that the rows make several parts

}  // namespace

TEST_CASE("CSV ids are read exactly") {
  const IdFile file("a,33554435\nb,9007199254740993\n");
  CHECK(file.order({}) == Ids{33554435, 9007199254740993});
}

TEST_CASE("short decimals get the bits that the standard library gives them") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): it should repeat
  for (int i = 0; i < 20'000; ++i) {
    std::string text = std::to_string(random() % (1U << (1 + i % 24)));
    text.insert(0, random() % (10 - text.size()), '0');
    text.insert(1 + random() % text.size(), ".").insert(0, i % 3 == 0 ? "-" : "");
    float quick = 0;
    float exact = 0;
    std::from_chars(text.data(), text.data() + text.size(), exact);
    REQUIRE(train::parse_short_decimal(text, quick));
    REQUIRE(std::bit_cast<uint32_t>(quick) == std::bit_cast<uint32_t>(exact));
  }
  float number = 0;
  for (const char* other : {"", "-", ".", "1.2.3", "1e3", "16777217"})
    CHECK(!train::parse_short_decimal(other, number));
}

TEST_CASE("so do short decimals as doubles") {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): it should repeat
  for (int i = 0; i < 20'000; ++i) {
    std::string text = std::to_string(random() % (uint64_t{1} << (1 + i % 49)));
    text.insert(1 + random() % text.size(), ".");
    double quick = 0;
    double exact = 0;
    std::from_chars(text.data(), text.data() + text.size(), exact);
    REQUIRE(train::parse_short_decimal(text, quick));
    REQUIRE(quick == exact);
  }
  double number = 0;
  CHECK(!train::parse_short_decimal("9007199254740993", number));
}

TEST_CASE("white space is what Unicode's property White_Space lists") {
  Ids found;
  for (int code = 0; code < 0x10000; ++code) {
    const auto tail = [&](int shift) { return static_cast<char>(0x80 | (code >> shift & 0x3F)); };
    std::string text(1, static_cast<char>(code));
    if (code >= 0x80) text = {static_cast<char>(0xC0 | code >> 6), tail(0)};
    if (code >= 0x800) text = {static_cast<char>(0xE0 | code >> 12), tail(6), tail(0)};
    if (train::trimmed(concat(text, "a", text)) == "a") found.push_back(code);
  }
  CHECK(found == Ids{9,      10,     11,     12,     13,     0x20,   0x85,   0xA0,   0x1680,
                     0x2000, 0x2001, 0x2002, 0x2003, 0x2004, 0x2005, 0x2006, 0x2007, 0x2008,
                     0x2009, 0x200A, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000});
}

TEST_CASE("a CSV record is split alike wherever the loaded text ends") {
  for (const std::string gap : {",", "\t", "::", " "}) {
    const std::string record = concat("a", gap, "\"b\"\"\n:\"", gap, "\"\"", gap, "c:\r\n");
    train::CsvSplitter splitter(train::CsvDialect{gap});
    for (size_t size = 1; size < record.size(); ++size) {
      CHECK(splitter.split(std::string_view(record).substr(0, size), false).size == 0);
    }
    const train::Record whole = splitter.split(record, false);
    CHECK(whole.size == record.size());
    CHECK(whole.lines == 2);
    CHECK(splitter.cells() == std::vector<std::string_view>{"a", "b\"\n:", "", "c:"});
  }
}

TEST_CASE("7 rows at batch size 3 give batches of 3, 3 and 1") {
  const IdFile file(IdFile::numbered(7));
  CHECK(file.batches({.batch_size = 3}) == std::vector<Ids>{{0, 1, 2}, {3, 4, 5}, {6}});
}

TEST_SUITE("executors") {
  TEST_CASE("the seed alone decides the examples' order, wherever a stream starts") {
    const IdFile file(IdFile::numbered(kRows, kIdsInRow));
    REQUIRE(file.data.train->parts().size() > 6);
    train::StreamOptions options{.batch_size = 7, .seed = 3, .window_bytes = 50'000, .workers = 0};
    const Ids order = file.order(options);
    Ids sorted(kRows);
    std::iota(sorted.begin(), sorted.end(), 0);
    CHECK(std::ranges::is_permutation(order, sorted));
    CHECK(order != sorted);
    for (options.workers = 1; options.workers < 5; ++options.workers) {
      CHECK(file.order(options) == order);
    }
    for (const int first : {7, 350, kRows}) {
      options.first_example = first;
      CHECK(file.order(options) == Ids(order.begin() + first, order.end()));
    }
    CHECK(file.order({.batch_size = 7, .seed = 4, .window_bytes = 50'000}) != order);
  }

  TEST_CASE("shards are slices of each batch, which may be empty") {
    const IdFile file(IdFile::numbered(6));
    CHECK(file.batches({.batch_size = 5, .shard = {0, 2}}) == std::vector<Ids>{{0, 1}, {}});
    CHECK(file.batches({.batch_size = 5, .shard = {1, 2}}) == std::vector<Ids>{{2, 3, 4}, {5}});
    CHECK(file.batches({.batch_size = 5, .shard = {0, 2, true}}) == std::vector<Ids>{{0, 1}, {5}});
  }

  TEST_CASE("cached parts come in the same order, and need the file no more") {
    const IdFile file(IdFile::numbered(kRows, kIdsInRow));
    train::StreamOptions options{.batch_size = 7, .seed = 3, .window_bytes = 50'000, .workers = 2};
    const Ids shuffled = file.order(options);
    const Ids unshuffled = file.order({});
    train::PartCache cache(*file.data.train, true);
    options.cache = &cache;
    CHECK(file.order(options) == shuffled);
    std::ofstream(file.folder.path + "/ids.csv") << "gone";
    CHECK(file.order(options) == shuffled);
    CHECK(file.order({.cache = &cache}) == unshuffled);
  }

  TEST_CASE("a data worker's error reaches the trainer") {
    const IdFile file(IdFile::numbered(kRows, kIdsInRow));
    std::string text = host::read_file(file.folder.path + "/ids.csv", 1 << 20);
    text.replace(text.find("a,500 "), 5, "a,abc");
    std::ofstream(file.folder.path + "/ids.csv") << text;
    CHECK_REFUSED(file.order({.window_bytes = 1, .workers = 3}),
                  "ids.csv:502: column 'ids': 'abc' is not an id");
    train::PartCache cache(*file.data.train, true);
    CHECK_REFUSED(file.order({.cache = &cache}), "ids.csv:502");
  }

  TEST_CASE("a file that is rewritten with as many good rows is refused") {
    const IdFile file(IdFile::numbered(kRows, kIdsInRow));
    std::string text = host::read_file(file.folder.path + "/ids.csv", 1 << 20);
    text.replace(text.find("a,500 "), 5, "a,499");
    std::ofstream(file.folder.path + "/ids.csv") << text;
    CHECK_REFUSED(file.order({}), "ids.csv has changed since training began");
  }

  TEST_CASE("data workers start and stop 1,000 times") {
    const IdFile file(IdFile::numbered(8, 1) + [] {
      std::string wide;
      for (int row = 0; row < 3; ++row) wide += IdFile::numbered(2, 2100);
      return wide;
    }());
    REQUIRE(file.data.train->parts().size() == 3);
    size_t warm_heap = 0;
    for (int cycle = 0; cycle < 1000; ++cycle) {
      if (cycle == 100) warm_heap = mallinfo2().uordblks;
      train::BatchStream stream(file.data.schema, *file.data.train,
                                {.batch_size = 4, .window_bytes = 1, .workers = 1 + cycle % 3});
      for (int i = 0; i < cycle % 4; ++i) REQUIRE(stream.next()->examples.size() == 4);
    }
    // Less than malloc's smallest block for each cycle.
    CHECK(mallinfo2().uordblks < warm_heap + size_t{900} * 32);
  }
}

}  // namespace opdock::test
