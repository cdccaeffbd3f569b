#include "conformance/report.hpp"

#include "conformance/examiner.hpp"
#include "host/core/text.hpp"
#include "host/files/markup.hpp"

namespace opdock::conformance {
namespace {

using host::Json;

std::string quoted(const std::string& word) {
  const bool is_plain = !word.empty() && std::ranges::all_of(word, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("/._-:,=+@").find(static_cast<char>(letter)) != std::string_view::npos;
  });
  if (is_plain) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

Json to_json(const SuiteOptions& options, const Result& result) {
  Json::Array findings;
  for (const Finding& finding : result.findings) {
    if (!finding.check.empty())
      findings.push_back(Json::object({{"check", finding.check}, {"message", finding.message}}));
  }
  Json json = Json::object({{"name", result.name},
                            {"operator", result.op},
                            {"device", result.target.device},
                            {"engine", result.target.engine},
                            {"result", word_for(result.verdict)},
                            {"reason", describe_findings(result)},
                            {"findings", findings}});
  if (!findings.empty()) json.set("command", repeat_command(options, result));
  if (result.was_expected_to_fail && result.verdict == Verdict::passed)
    json.set("unexpected", true);
  return json;
}

}  // namespace

const char* word_for(Verdict verdict) {
  constexpr const char* kWords[] = {"passed", "failed", "skipped", "expected failure", "skipped"};
  return kWords[static_cast<int>(verdict)];
}

std::string describe_settings(const SuiteOptions& options) {
  const Tolerance least = options.profile.least;
  const std::string checks =
      options.checks.size() == optional_checks().size()
          ? "all checks"
          : (options.checks.empty() ? "recorded results only"
                                    : "checks " + host::joined(options.checks));
  return concat(
      "suite ", kSuiteVersion, ", ", checks, ", tolerance profile '", options.profile.name, "'",
      least.relative > 0 ? concat(" (rtol >= ", least.relative, ", atol >= ", least.absolute, ")")
                         : "");
}

std::string describe_counts(const Report& report) {
  return concat(report.count(Verdict::passed), " passed, ", report.count(Verdict::failed),
                " failed, ", report.count(Verdict::skipped), " skipped");
}

std::string describe_findings(const Result& result) {
  std::vector<std::string> lines(result.findings.size());
  std::ranges::transform(result.findings, lines.begin(), [](const Finding& f) {
    return f.check.empty() ? f.message : concat("[", f.check, "] ", f.message);
  });
  return host::joined(lines, "\n");
}

std::string repeat_command(const SuiteOptions& options, const Result& result) {
  std::string command = "opdock conform";
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty()) command += concat(" --", option, "=", quoted(value));
  };
  for (const std::string& plugin : options.plugins) add("plugin", plugin);
  add("device", result.target.device);
  add("engine", result.target.engine);
  if (options.host.threads > 0) add("threads", concat(options.host.threads));
  if (options.plan.net_type == host::NetType::dag) add("net-type", "dag");
  if (!options.plan.rewrite) command += " --no-rewrites";
  for (const std::string& name : options.plan.disabled_rewrites) add("disable-rewrite", name);
  if (options.profile.least.relative > 0) add("tolerance", options.profile.name);
  const bool has_all = options.checks.size() == optional_checks().size();
  if (options.plugins.empty() ? !options.checks.empty() : !has_all)
    add("checks", has_all
                      ? "all"
                      : (options.checks.empty() ? "recorded" : host::joined(options.checks, ",")));
  const bool is_requirement = result.op.empty() && result.name.ends_with("/required");
  is_requirement ? add("require", options.required_file) : add("filter", result.name);
  std::vector<std::string> files = is_requirement ? options.cases : std::vector<std::string>();
  if (!result.place.empty()) files.push_back(result.place.substr(0, result.place.rfind(':')));
  for (const std::string& file : files)
    command += " " + quoted(file.starts_with('-') ? "./" + file : file);
  return command;
}

Json json_report(const Report& report) {
  Json::Array cases;
  Json::Array checks;
  for (const Result& result : report.results)
    (result.op.empty() ? checks : cases).push_back(to_json(report.options, result));
  Json::Array targets;
  targets.reserve(report.survey.targets.size());
  for (const Target& t : report.survey.targets) {
    targets.push_back(
        Json::object({{"device", t.device},
                      {"engine", t.engine},
                      {"emulated", t.is_emulated},
                      {"dormant", t.why_dormant.empty() ? Json() : Json(t.why_dormant)}}));
  }
  Json::Array exemptions;
  exemptions.reserve(report.survey.exemptions.size());
  for (const Exemption& e : report.survey.exemptions)
    exemptions.push_back(
        Json::object({{"operator", e.op}, {"check", e.check}, {"reason", e.reason}}));
  return Json::object(
      {{"suite_version", kSuiteVersion},
       {"tolerance_profile", report.options.profile.name},
       {"targets", targets},
       {"emulated", std::ranges::any_of(report.survey.targets, &Target::is_emulated)},
       {"passed", report.count(Verdict::passed)},
       {"failed", report.count(Verdict::failed)},
       {"skipped", report.count(Verdict::skipped)},
       {"expected_failures", report.count(Verdict::expected_failure)},
       {"untested", Json::Array(report.untested.begin(), report.untested.end())},
       {"unfired_rewrites", Json::Array(report.unfired.begin(), report.unfired.end())},
       {"unvaried_attributes", Json::Array(report.unvaried.begin(), report.unvaried.end())},
       {"exemptions", exemptions},
       {"checks", std::move(checks)},
       {"cases", std::move(cases)}});
}

std::string junit_report(const Report& report) {
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(report.results, verdict, &Result::verdict);
  };
  std::string xml = concat(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"opdock conform\" tests=\"",
      report.results.size(), "\" failures=\"", count(Verdict::failed), "\" skipped=\"",
      count(Verdict::skipped) + count(Verdict::expected_failure),
      "\">\n<properties><property name=\"settings\" value=\"",
      host::escaped(describe_settings(report.options)), "\"/></properties>\n");
  for (const Result& result : report.results) {
    const std::string message = host::escaped(describe_findings(result));
    xml += concat("<testcase classname=\"",
                  host::escaped(result.target.device.empty() ? "plugin" : result.target.label()),
                  "\" name=\"", host::escaped(result.name), "\" time=\"",
                  std::to_string(result.seconds), "\">");
    if (result.verdict == Verdict::failed) {
      xml += concat("<failure type=\"", host::escaped(result.findings.front().check),
                    "\" message=\"", message, "\">",
                    host::escaped(repeat_command(report.options, result)), "</failure>");
    } else if (result.verdict != Verdict::passed) {
      xml +=
          concat("<skipped message=\"",
                 result.verdict == Verdict::skipped ? "" : "expected failure: ", message, "\"/>");
    }
    xml += "</testcase>\n";
  }
  return xml + "</testsuite>\n";
}

}  // namespace opdock::conformance
