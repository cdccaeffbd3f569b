#include "train/run/metrics_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>

#include "host/files/file.hpp"

namespace opdock::train {

MetricsLog::MetricsLog(const std::string& folder, std::string title, int64_t kept_bytes)
    : path_(concat(folder, "/", kLogFile)),
      page_path_(concat(folder, "/", kPageFile)),
      title_(std::move(title)) {
  std::ifstream earlier(path_);
  for (std::string line; size_ < kept_bytes && std::getline(earlier, line) && !earlier.eof();) {
    size_ += std::ssize(line) + 1;
    try {
      keep_for_page(Report::from(host::JsonPath(host::parse_json(line))));
    } catch (const Error&) {
      continue;  // a line that somebody has edited stays in the file, and off the page
    }
  }
  descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor_ < 0 || ::ftruncate(descriptor_, size_) != 0) {
    const std::string cause = std::generic_category().message(errno);
    if (descriptor_ >= 0) ::close(descriptor_);
    fail("cannot write ", path_, ": ", cause);
  }
}

MetricsLog::~MetricsLog() { ::close(descriptor_); }

void MetricsLog::add(const Report& report) {
  const std::string line = host::json_text(report.json(), -1) + "\n";
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t written = ::write(descriptor_, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) {
      fail("cannot write ", path_, ": ", std::generic_category().message(errno));
    }
    rest.remove_prefix(std::max<ssize_t>(written, 0));
  }
  size_ += std::ssize(line);
  keep_for_page(report);
}

void MetricsLog::keep_for_page(const Report& report) {
  constexpr size_t kMostPoints = 4000;
  if (report.is_best) best_ = report;
  if (!report.ends_epoch && !report.validation.loss && ++seen_ % stride_ != 0) return;
  reports_.push_back(report);
  if (reports_.size() < kMostPoints) return;
  stride_ *= 2;
  std::array<bool, 2> drops{};
  std::erase_if(reports_, [&](const Report& old) {
    bool& is_dropped = drops[old.ends_epoch ? 1 : 0];
    return is_dropped = !is_dropped;
  });
}

void MetricsLog::write_page() const {
  host::write_file(page_path_, {curves_page(title_, reports_, best_)});
}

void MetricsLog::refresh_page() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_refresh_) return;
  next_refresh_ = now + std::chrono::seconds(1);
  write_page();
}

bool is_metrics_log(std::string_view start) {
  return start.starts_with(R"({"epoch":)") &&
         start.find(R"(,"epochs_done":)") != std::string_view::npos;
}

}  // namespace opdock::train
