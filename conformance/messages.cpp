#include "conformance/messages.hpp"

namespace opdock::conformance {

using host::Json;
using host::JsonPath;

static Json::Array list_of(const std::set<std::string>& names) {
  return Json::Array(names.begin(), names.end());
}

static std::set<std::string> set_of(const JsonPath& message, const char* key) {
  const std::vector<std::string> names = message.texts_or_none(key);
  return {names.begin(), names.end()};
}

Json to_message(const Survey& survey) {
  Json::Array targets(survey.targets.size());
  std::ranges::transform(survey.targets, targets.begin(), [](const Target& t) {
    return Json::Array{t.device, t.engine, t.is_emulated, t.why_dormant};
  });
  Json::Array exemptions(survey.exemptions.size());
  std::ranges::transform(survey.exemptions, exemptions.begin(), [](const Exemption& e) {
    return Json::Array{e.op, e.check, e.reason};
  });
  return Json::object({{"targets", targets},
                       {"exemptions", exemptions},
                       {"operators", list_of(survey.operators)},
                       {"attributes", list_of(survey.attributes)},
                       {"rewrites", list_of(survey.rewrites)},
                       {"readers", list_of(survey.readers)}});
}

Survey survey_from(const JsonPath& message) {
  Survey survey;
  for (const JsonPath& target : message["targets"].items()) {
    const std::vector<JsonPath> fields = target.items();
    survey.targets.push_back(
        {fields.at(0).text(), fields.at(1).text(), fields.at(2).boolean(), fields.at(3).text()});
  }
  for (const JsonPath& exemption : message["exemptions"].items()) {
    const std::vector<JsonPath> fields = exemption.items();
    survey.exemptions.push_back({fields.at(0).text(), fields.at(1).text(), fields.at(2).text()});
  }
  survey.operators = set_of(message, "operators");
  survey.attributes = set_of(message, "attributes");
  survey.rewrites = set_of(message, "rewrites");
  survey.readers = set_of(message, "readers");
  return survey;
}

Json to_message(const Result& result) {
  Json::Array findings(result.findings.size());
  std::ranges::transform(result.findings, findings.begin(), [](const Finding& f) {
    return Json::Array{f.check, f.message};
  });
  return Json::object({{"verdict", static_cast<int>(result.verdict)},
                       {"findings", findings},
                       {"exercised", list_of(result.exercised)},
                       {"fired", list_of(result.fired)},
                       {"varied", list_of(result.varied)}});
}

void complete(Result& result, const JsonPath& message) {
  result.verdict =
      static_cast<Verdict>(message["verdict"].integer(0, static_cast<int>(Verdict::unrelated)));
  for (const JsonPath& finding : message["findings"].items()) {
    result.findings.push_back({finding.items().at(0).text(), finding.items().at(1).text()});
  }
  result.exercised = set_of(message, "exercised");
  result.fired = set_of(message, "fired");
  result.varied = set_of(message, "varied");
}

}  // namespace opdock::conformance
