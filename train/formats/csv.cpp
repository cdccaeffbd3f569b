// CSV and TSV files, whose columns are found by name.
#include <algorithm>
#include <set>

#include "host/core/text.hpp"
#include "train/data/joined_sources.hpp"
#include "train/formats/table_reader.hpp"

namespace opdock::train {
namespace {

using host::Json;
using host::JsonPath;
using Names = ColumnNames;

Names one_or_more_names(const JsonPath& json) {
  Names names;
  for (const JsonPath& name : json->is_array() ? json.items() : std::vector{json}) {
    if (names.emplace_back(trimmed(name.text())).empty()) name.refuse("should name a column");
  }
  if (names.empty()) json.refuse("should name a column");
  return names;
}

// A list of names, or how many columns there are, which are then named by their numbers.
Names column_names_in(const JsonPath& json) {
  Names names;
  if (json->is_number()) {
    const int64_t count = json.integer(1, kMostColumns);
    for (int64_t number = 1; number <= count; ++number) names.push_back(concat(number));
  } else {
    for (const JsonPath& name : json.items()) names.emplace_back(trimmed(name.text()));
  }
  if (std::ranges::all_of(names, &std::string::empty)) json.refuse("should name the columns");
  return names;
}

// Those that a file may have. The first is the format's own.
std::vector<CsvDialect> dialects_in(const JsonPath& section) {
  std::vector<std::string> delimiters{",", ";", "\t", "|", "::"};
  if (section["format"].text() == "tsv") std::swap(delimiters[0], delimiters[2]);
  if (section.has("delimiter")) {
    delimiters = {section["delimiter"].text()};
    if (delimiters[0].empty() || delimiters[0].find_first_of("\"\r\n") != std::string::npos) {
      section["delimiter"].refuse("should be some characters, but no quote and no line end");
    }
  }
  std::vector<CsvDialect> dialects(delimiters.size());
  for (size_t i = 0; i < dialects.size(); ++i) {
    dialects[i].delimiter = delimiters[i];
    if (section.has("quotes")) dialects[i].quotes = section["quotes"].boolean();
  }
  return dialects;
}

class CsvFormat final : public Format {
 public:
  CsvFormat(const JsonPath& section, Keys& keys)
      : Format(section, keys), dialects_(dialects_in(section)) {
    keys.insert(keys.end(), {"features", "ignore", "columns", "delimiter", "quotes", "decimal"});
    if (label != nullptr) {
      keys.insert(keys.end(), {"label", "weight"});
      labels_ = one_or_more_names(section["label"]);
      has_weights = section.has("weight");
      if (has_weights) labels_.emplace_back(trimmed(section["weight"].text()));
    }
    if (section.has("ignore")) ignored_ = one_or_more_names(section["ignore"]);
    if (section.has("columns")) given_names_ = column_names_in(section["columns"]);
    if (section.has("decimal")) decimal_ = ".,"[section["decimal"].choice({".", ","})];
    if (!section.has("features")) {
      const Json defaults = Json::object();
      Keys unused;
      add_input(kDataBlob, dense_encoder(JsonPath(defaults), unused), section);
      columns_.emplace_back();
      return;
    }
    const auto features = section["features"].members();
    if (features.empty() || features.size() > kMostFeatures) {
      section["features"].refuse(concat("should hold from 1 to ", kMostFeatures, " features"));
    }
    for (const auto& [name, json] : features) add_feature(name, json);
  }

  std::unique_ptr<Source> open(const Paths& paths, Pass pass) override {
    return chained_source(paths, [this, pass](const std::string& path) -> std::unique_ptr<Source> {
      const auto given = given_tables.find(path);
      if (given != given_tables.end()) return open_table(path, given->second, pass);
      return std::make_unique<File>(*this, path, pass);
    });
  }

  std::unique_ptr<Source> open_table(const std::string& name,
                                     const std::shared_ptr<const TableFile>& table,
                                     Pass pass) override {
    Names names;
    for (const std::string& column : table->names()) names.emplace_back(trimmed(column));
    return host::located(
        [&] { return name; },
        [&] {
          return table_source(*this, name, table, layout_of({{}, std::move(names), -1}, pass));
        });
  }

  Names columns_of(size_t input) const override { return columns_[input]; }

  void keep_column(const std::string& name) override {
    inputs.push_back({name, verbatim_encoder()});
    columns_.push_back({name});
  }

 private:
  static constexpr size_t kMostFeatures = 1000;

  class File final : public TextSource {
   public:
    File(CsvFormat& format, const std::string& path, Pass pass)
        : TextSource(path, pass),
          format_(format),
          layout_(host::located(
              [&] { return path; },
              [&] { return format.layout_of(format.header_of(start_.value(), pass), pass); })) {}

    std::unique_ptr<Reader> reader(Pass pass) override {
      return csv_reader(format_, path_, cursor_at_first_record(), pass, layout_);
    }

   private:
    Format& format_;
    CsvLayout layout_;
  };

  void add_feature(const std::string& name, const JsonPath& json) {
    const size_t type =
        json["type"].choice({"dense", "category", "category_list", "id_list", "text", "sequence"});
    constexpr std::array kMakers{dense_encoder, category_encoder, category_list_encoder,
                                 id_list_encoder, ngram_encoder};
    Keys keys{"type", type == 0 ? "columns" : "column"};
    if (type < kMakers.size()) {
      add_input(name, kMakers[type](json, keys), json);
    } else {
      add_input(name, sequence_encoder(json, keys, task == Task::next_token && !has_sequence_),
                json);
      has_sequence_ = true;
    }
    json.allow_only(keys);
    if (type != 0) {
      columns_.push_back({std::string(trimmed(json.text_or("column", name)))});
    } else if (json.has("columns")) {
      columns_.push_back(one_or_more_names(json["columns"]));
    } else {
      if (std::ranges::count(columns_, Names()) > 0) {
        json.refuse("lacks 'columns', and only one feature can take the columns that are left");
      }
      columns_.emplace_back();
    }
  }

  Names wanted_columns(Pass pass) const {
    Names wanted = pass == Pass::predict ? Names() : labels_;
    for (const Names& names : columns_) wanted.insert(wanted.end(), names.begin(), names.end());
    if (pass == Pass::learn) wanted.insert(wanted.end(), ignored_.begin(), ignored_.end());
    return wanted;
  }

  CsvHeader header_of(Cursor& cursor, Pass pass) const {
    const Names wanted = wanted_columns(pass);
    if (given_names_.empty()) return find_csv_header(cursor, wanted, dialects_);
    if (pass == Pass::predict) {
      return given_csv_header(cursor, given_names_, wanted, labels_, dialects_.front());
    }
    // A label's value may well be its column's name, so only a line with all names is a header.
    Names named = given_names_;
    std::erase(named, "");
    return given_csv_header(cursor, given_names_, named, {}, dialects_.front());
  }

  CsvLayout layout_of(CsvHeader header, Pass pass) {
    const Names wanted = wanted_columns(pass);
    CsvLayout layout;
    layout.header = std::move(header);
    layout.decimal = decimal_;
    const auto positions_of = [&](const Names& names) {
      Positions positions;
      for (const std::string& name : names) positions.push_back(layout.header.position_of(name));
      return positions;
    };
    for (Names& names : columns_) {
      if (names.empty()) names = other_columns(layout.header, positions_of(wanted));
      layout.features.push_back(positions_of(names));
    }
    if (pass != Pass::predict) layout.labels = positions_of(labels_);
    Positions labels = layout.labels;
    if (has_weights && !labels.empty()) labels.pop_back();
    for (const Positions& feature : layout.features) {
      const auto both = std::ranges::find_first_of(feature, labels);
      if (both != feature.end())
        fail("a feature reads the label's column, ", excerpt(layout.header.names()[*both]));
    }
    positions_of(wanted);  // refuses an ignored column that the job's own names lack
    return layout;
  }

  // A column without a name, such as the index that pandas writes, is left out.
  static Names other_columns(const CsvHeader& header, const Positions& taken) {
    const std::set<size_t> is_taken(taken.begin(), taken.end());
    Names names;
    for (size_t i = 0; i < header.names().size(); ++i) {
      const std::string& name = header.names()[i];
      require_utf8(name);
      if (!is_taken.contains(i) && !name.empty()) names.push_back(name);
    }
    require(!names.empty(), header.description(), " has no column left for the dense feature");
    return names;
  }

  Json own_state() const override {
    Json::Array columns;
    for (const Names& names : columns_)
      columns.emplace_back(Json::Array(names.begin(), names.end()));
    return columns;
  }

  void restore_own_state(const JsonPath& json) override {
    const std::vector<JsonPath> columns = json.items();
    if (columns.size() != columns_.size()) json.refuse("does not match the data");
    for (size_t i = 0; i < columns.size(); ++i) {
      if (columns_[i].empty()) columns_[i] = one_or_more_names(columns[i]);
    }
  }

  std::vector<CsvDialect> dialects_;
  Names given_names_;           // none if files have a header
  std::vector<Names> columns_;  // of each input; none stands for all that are left
  Names labels_;                // and then the weight, if there is one
  Names ignored_;
  char decimal_ = 0;
  bool has_sequence_ = false;
};

}  // namespace

std::shared_ptr<Format> csv_format(const JsonPath& section, Keys& keys) {
  return std::make_shared<CsvFormat>(section, keys);
}

}  // namespace opdock::train
