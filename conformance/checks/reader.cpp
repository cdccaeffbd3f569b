// A reader on files that are whole, cut short and damaged.
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>

#include "conformance/checks/checks.hpp"
#include "conformance/checks/whole.hpp"
#include "conformance/compare.hpp"
#include "host/files/file.hpp"
#include "host/model/plugin_reader.hpp"
#include "opdock/random.hpp"

namespace opdock::conformance {
namespace {

constexpr int64_t kLargestSample = int64_t{1} << 24;
constexpr size_t kPlaces = 256;  // at which a sample is cut, and damaged

// Bytes that end where readable memory does, so that reading past them is a crash.
class FencedBytes {
 public:
  explicit FencedBytes(size_t most)
      : page_(sysconf(_SC_PAGESIZE)),
        room_((most / page_ + 1) * page_),
        start_(static_cast<char*>(
            mmap(nullptr, room_ + page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    require(start_ != MAP_FAILED && mprotect(start_, room_, PROT_READ | PROT_WRITE) == 0,
            "there is no memory for a sample");
  }
  FencedBytes(const FencedBytes&) = delete;
  FencedBytes& operator=(const FencedBytes&) = delete;
  ~FencedBytes() { munmap(start_, room_ + page_); }

  std::string_view hold(std::string_view bytes, size_t gap = 0) {
    char* first = start_ + room_ - gap - bytes.size();
    std::ranges::copy(bytes, first);
    return {first, bytes.size()};
  }

 private:
  size_t page_;
  size_t room_;
  char* start_;
};

class ReaderTrials {
 public:
  ReaderTrials(host::Host& host, const host::ReaderEntry& reader) : host_(host), reader_(reader) {}

  bool recognizes(std::string_view bytes) const {
    return reader_.abi.recognizes(reader_.abi.user, bytes.data(), bytes.size()) != 0;
  }

  std::string check_strangers() const {
    FencedBytes fence(64);
    const std::string text = "This line of plain text is no model in any format at all.\n";
    for (size_t size = 0; size < text.size(); ++size) recognizes(fence.hold(text.substr(0, size)));
    return recognizes(fence.hold(text))
               ? "it recognizes a line of plain text, and so takes other readers' files"
               : "";
  }

  std::string check_sample(const std::string& path, const std::string& whole) const {
    FencedBytes fence(whole.size() + 8);
    const host::ModelContents first = read(path, fence.hold(whole));
    for (const size_t gap : {1, 2, 4}) {
      if (!is_same(read(path, fence.hold(whole, gap)), first))
        return "it gives another model when the file lies at another address";
    }
    for (size_t turn = 0; turn < std::min(kPlaces, whole.size()); ++turn) {
      const size_t at = place(turn, whole.size());
      const std::optional<host::ModelContents> cut = try_read(path, fence.hold({whole.data(), at}));
      if (cut && has_other_weights(*cut, first))
        return concat("cut to ", at, " bytes, it is read with other weights instead of refused");
      std::string damaged = whole;
      for (const char byte : {'\xFF', '\x7F', '9', '\0'}) {
        damaged[at] = byte;
        try_read(path, fence.hold(damaged));
      }
    }
    for (const size_t size : {whole.size(), whole.size() / 2}) {
      const std::string_view bytes = fence.hold({whole.data(), size});
      if (const int64_t growth = steady_heap_growth([&] { try_read(path, bytes); }); growth > 0)
        return concat("the heap grows by about ", growth, " bytes with each reading of ", size,
                      " bytes");
    }
    return "";
  }

 private:
  // Headers are at the front and indexes at the end.
  static size_t place(size_t turn, size_t size) {
    if (turn < kPlaces / 2 || size <= kPlaces) return turn;
    return turn < kPlaces * 5 / 8 ? size - 1 - (turn - kPlaces / 2)
                                  : RandomStream(1).below(turn, size);
  }

  static bool has_other_weights(const host::ModelContents& some, const host::ModelContents& all) {
    return std::ranges::any_of(some.weights, [&](const auto& weight) {
      const auto found = all.weights.find(weight.first);
      return found == all.weights.end() || (weight.second.type().kind == OPD_TENSOR &&
                                            !difference(weight.second, found->second, {}).empty());
    });
  }

  static bool is_same(const host::ModelContents& a, const host::ModelContents& b) {
    return a.net == b.net && a.init == b.init && a.weights.size() == b.weights.size() &&
           !has_other_weights(a, b);
  }

  host::ModelContents read(const std::string& path, std::string_view bytes) const {
    return host::read_with(reader_, host_, {.origin = path, .view = bytes, .is_file = true},
                           host::Wanted::model);
  }

  std::optional<host::ModelContents> try_read(const std::string& path,
                                              std::string_view bytes) const {
    try {
      if (recognizes(bytes)) return read(path, bytes);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // That is what a bad file should get.
    }
    return std::nullopt;
  }

  host::Host& host_;
  const host::ReaderEntry& reader_;
};

}  // namespace

Result examine_reader(Rig& rig, const std::string& name, std::span<const std::string> samples) {
  const std::vector<const host::ReaderEntry*> readers = rig.host().registry().readers();
  const ReaderTrials trials(rig.host(),
                            **std::ranges::find(readers, name, &host::ReaderEntry::name));
  bool has_sample = false;
  std::string report = trials.check_strangers();
  rig.guards().set_limit(8 * kLargestSample);
  for (const std::string& path : samples) {
    if (!report.empty() || std::filesystem::file_size(path) > kLargestSample) continue;
    try {
      const std::string whole = host::read_file(path, kLargestSample);
      if (!trials.recognizes(whole)) continue;
      has_sample = true;
      report = trials.check_sample(path, whole);
    } catch (const Error& error) {
      report = error.what();
    }
    if (report.empty()) report = rig.guards().take_damage();
    if (!report.empty()) report = concat(path, ": ", report);
  }
  rig.guards().set_limit(INT64_MAX);
  Result result;
  if (report.empty() && has_sample) return result;
  result.verdict = report.empty() ? Verdict::skipped : Verdict::failed;
  result.findings = {
      report.empty()
          ? Finding{"", concat("no folder of cases holds a file for the reader '", name, "'")}
          : Finding{"readers", report}};
  return result;
}

}  // namespace opdock::conformance
