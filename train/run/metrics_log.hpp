// metrics.jsonl, and metrics.html with its curves.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "train/run/metrics.hpp"

namespace opdock::train {

inline constexpr const char* kLogFile = "metrics.jsonl";
inline constexpr const char* kPageFile = "metrics.html";

class MetricsLog {
 public:
  // Keeps the first `kept_bytes` of an earlier log: what a resumed run's checkpoint had seen.
  MetricsLog(const std::string& folder, std::string title, int64_t kept_bytes);
  MetricsLog(const MetricsLog&) = delete;
  MetricsLog& operator=(const MetricsLog&) = delete;
  ~MetricsLog();

  void add(const Report& report);
  int64_t size() const { return size_; }
  void write_page() const;
  // At most once a second, so that short epochs do not wait for the disk.
  void refresh_page();

 private:
  void keep_for_page(const Report& report);

  std::string path_;
  std::string page_path_;
  std::string title_;
  int descriptor_ = -1;
  int64_t size_ = 0;
  std::chrono::steady_clock::time_point next_refresh_;
  // Thinned as they grow, so that the page stays small.
  std::vector<Report> reports_;
  std::optional<Report> best_;
  int64_t seen_ = 0;
  int64_t stride_ = 1;
};

// One self-contained page, which marks the best report.
std::string curves_page(const std::string& title, const std::vector<Report>& reports,
                        const std::optional<Report>& best = {});

// Whether a file that starts so is such a log, or such a page.
bool is_metrics_log(std::string_view start);
bool is_curves_page(std::string_view start);

}  // namespace opdock::train
