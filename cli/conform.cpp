// opdock conform.
#include <cstdio>
#include <sstream>

#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "conformance/examiner.hpp"
#include "conformance/recorder.hpp"
#include "conformance/report.hpp"
#include "conformance/suite.hpp"
#include "host/core/text.hpp"
#include "host/files/file.hpp"

namespace opdock::cli {
namespace {

using conformance::Report;
using conformance::Result;
using conformance::SuiteOptions;
using conformance::Verdict;

// One entry on each line. A # starts a comment.
std::vector<std::string> read_list(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  constexpr const char* kSpace = " \t\r";
  std::string text = path.empty() ? "" : host::read_file(path, 1 << 24);
  require(text.find('\0') == std::string::npos, path, " is not UTF-8 text");
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  std::vector<std::string> entries;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    line.erase(std::min(line.find('#'), line.size()));
    line.erase(line.find_last_not_of(kSpace) + 1);
    if (!line.empty()) entries.push_back(line.substr(line.find_first_not_of(kSpace)));
  }
  return entries;
}

std::set<std::string> chosen_checks(const Arguments& arguments) {
  const std::vector<std::string> known = conformance::optional_checks();
  std::set<std::string> checks;
  const std::vector<std::string> usual{
      arguments.plugins.empty() || !arguments.record.empty() ? "recorded" : "all"};
  for (const std::string& name : arguments.checks.empty() ? usual : arguments.checks) {
    if (name == "all") checks.insert(known.begin(), known.end());
    if (name == "all" || name == "recorded") continue;
    require(std::ranges::count(known, name) > 0, "there is no check '", name,
            "': use all, recorded, ", host::joined(known));
    checks.insert(name);
  }
  return checks;
}

SuiteOptions suite_options(const Arguments& arguments) {
  const auto* profile = std::ranges::find_if(
      conformance::kProfiles, [&](const auto& known) { return arguments.tolerance == known.name; });
  require(profile != std::end(conformance::kProfiles), "there is no tolerance profile '",
          arguments.tolerance, "'");
  return {host_options(arguments),
          plan_options(arguments),
          arguments.plugins,
          arguments.cases,
          arguments.filters,
          chosen_checks(arguments),
          read_list(arguments.expected_failures),
          read_list(arguments.required_operators),
          *profile,
          arguments.time_limit,
          arguments.required_operators};
}

void print_result(const SuiteOptions& options, const Result& result, bool is_verbose) {
  const std::string where = result.target.device.empty() ? "" : " on " + result.target.label();
  if (result.verdict == Verdict::failed) {
    print_line(concat("FAILED ", result.name, where,
                      result.place.empty() ? "" : " (" + result.place + ")"));
    for (const conformance::Finding& finding : result.findings)
      print_line(concat("  [", finding.check, "] ", finding.message));
    print_line("  again: " + conformance::repeat_command(options, result));
  } else if (result.verdict == Verdict::passed && result.was_expected_to_fail) {
    print_line(concat("passed, although expected to fail: ", result.name, where));
  } else if (is_verbose) {
    print_line(concat(conformance::word_for(result.verdict), " ", result.name, where));
  }
}

void print_summary(const Report& report) {
  std::map<std::string, int64_t> skips;
  for (const Result& result : report.results) {
    if (result.verdict == Verdict::skipped) ++skips[conformance::describe_findings(result)];
  }
  for (const auto& [reason, count] : skips) print_line(concat("skipped ", count, ": ", reason));
  std::map<std::string, std::vector<std::string>> exempt;
  for (const auto& [op, check, reason] : report.survey.exemptions)
    exempt[concat("exempt from ", check, " (", reason, ")")].push_back(op);
  for (const auto& [what, operators] : exempt)
    print_line(concat(what, ": ", host::joined(operators)));
  if (!report.untested.empty())
    print_line("untested, for want of cases: " + host::joined(report.untested));
  if (!report.unfired.empty())
    print_line("rewrites that changed no case's net: " + host::joined(report.unfired));
  if (!report.unvaried.empty())
    print_line("attributes that nothing varied with any effect: " + host::joined(report.unvaried));
  std::set<std::string> notes;
  for (const conformance::Target& target : report.survey.targets) {
    if (!target.why_dormant.empty()) notes.insert("dormant: " + target.why_dormant);
    if (target.is_emulated)
      notes.insert(concat("emulated: ", target.device, " ran on the CPU, not on real hardware"));
  }
  for (const std::string& note : notes) print_line(note);
  if (const int64_t count = report.count(Verdict::expected_failure); count > 0)
    print_line(concat(count, " failed as expected"));
  print_line(conformance::describe_settings(report.options));
  print_line(conformance::describe_counts(report));
}

}  // namespace

int run_suite(const Arguments& arguments) {
  const SuiteOptions options = suite_options(arguments);
  if (!arguments.record.empty()) {
    const int64_t count = conformance::record_cases(options, arguments.record);
    arguments.json ? print_json(host::Json::object({{"recorded", count}}))
                   : print_line(concat("recorded ", count, " case(s) in ", arguments.record));
    return 0;
  }
  const Report report = conformance::run_suite(options, [&](const Result& result) {
    if (!arguments.json) print_result(options, result, arguments.verbose);
    std::fflush(stdout);  // so that a log has it, should the run be killed
  });
  arguments.json ? print_json(conformance::json_report(report)) : print_summary(report);
  if (!arguments.junit.empty())
    host::write_file(arguments.junit, {conformance::junit_report(report)});
  if (!arguments.html.empty()) host::write_file(arguments.html, {conformance::html_report(report)});
  const int64_t failed = report.count(Verdict::failed);
  require(failed == 0, failed, " case(s) failed");
  require(report.count(Verdict::passed) + report.count(Verdict::expected_failure) > 0,
          "no case was run");
  const auto ran_nothing = [](const Result& result) { return result.exercised.empty(); };
  require(report.untested.empty() || !std::ranges::all_of(report.results, ran_nothing),
          "no case has reached a kernel");
  return 0;
}

}  // namespace opdock::cli
