"""The cause and the remedy of every finding, by its code. The manual lists the codes."""

from featcost_plugin.result.lifecycle import SET_ASIDE

_AUDIT = "Run `featcost audit` again."
_JOIN = "It cannot be retrieved: "
_REPAIR = "Repair the source or, if the model is served these same values, set `vouch: [{view}:{column}]`."
_ESTIMATOR = "name the model's own pipeline, as in `estimator: models.churn:make_pipeline`."
_NO_TRACE = "but a client outside the searched code would leave no trace."
_STAYS = "It stays, and nothing need be done."
_PLAIN_VIEW = "a plain view."
_REACH_OR_VOUCH = (
    "Audit from where it can be reached or, if its source gives the same, list the view under `vouch`."
)
_CHECK_TARGET = "Check `model`, and set `target` to a label column that holds exactly what it was trained on."
_CHOOSE_VALUES = "Set `views.{view}.values` to `declared`, `tumbling` or `source`."
_SOURCE_OR_TABLE = (
    "If its source holds the served values, set `views.{view}.values` to `source`; "
    f"if not, write them to a table behind {_PLAIN_VIEW}"
)
_THIN = "{names} has {count} {detail}, and bounding a loss takes {total}."

# The placeholders are the fields of `Finding`, and the phrases in findings.py.
SENTENCES: dict[str, tuple[str, str]] = {
    # Settings
    "exempt": ("{exempt} until {until}: {detail}", ""),
    "pinned": ("{model} pins {names} in its `search` settings.", ""),
    "left_out": (
        "`leave_out` keeps it, or a part of it, out of the retrained model, so it cannot be judged whole.",
        f"{_STAYS} To have it judged, take it out of `leave_out` and, for maps, structs or free text, "
        + _ESTIMATOR,
    ),
    "holds_labels": ("It holds the model's labels.", _STAYS),
    "holds_target": ("It holds the labels of {model}, through {names}.", _STAYS),
    "label_view": ("It is a label view: it holds labels, which no retraining can judge.", _STAYS),
    # Readers
    "unaudited_reader": (
        "It is read by {names}, which is not audited.",
        "Add a model with labels to featcost.yaml, or remove that reader.",
    ),
    "code_reader": (
        "Code that belongs to no audited model reads it, at {few}{others}.",
        "Add that list of features to featcost.yaml as a model with labels or, if that code is dead or reads "
        "no features, add {detail} to `ignore_consumers`.",
    ),
    "saved_model_reader": (
        "A saved model that is not audited reads it: {names}.",
        "If that is deployed, add it to featcost.yaml as a `model` with labels. If not, delete it or add it "
        "to `ignore_consumers`. A copy of an audited model needs neither, once the retrained one has passed "
        "`featcost verify`.",
    ),
    "list_drift": (
        "The list at {detail} has drifted from the features of {model}, or is that of another model, "
        "which featcost.yaml lacks.",
        "",
    ),
    "drift_added": (
        "Only the code has {listed}.",
        "If {model} reads {them}, add {them} to `models.{model}.features`, or to the model's service.",
    ),
    "drift_removed": (
        "The code lacks {listed}.",
        "If {model} no longer reads {them}, take {them} out of `models.{model}.features`, or of its service.",
    ),
    "model_code": (
        "A model's list of features names it at {few}{others}, though the model does not read it.",
        "If it is being retired, take it out of that list.",
    ),
    "unapplied_definition": (
        "The {detail} {names} reads it in the repo's definitions, which have not been applied.",
        "Run `feast apply` and audit again, or take that reader out.",
    ),
    "unreadable_file": (
        "{names} cannot be imported ({detail}), and may define a reader of it.",
        "Mend the file or install what it needs; if it defines nothing, list it in .feastignore.",
    ),
    "model_registry": (
        "MLflow may hold a model that reads it. {detail}",
        "To leave MLflow's registry unread, add {names} to `ignore_consumers`.",
    ),
    "remote_registry": (
        "The remote registry hides the readers that this account may not describe.",
        "Point featcost at the registry behind the server or, if the account may describe every object, "
        "add {names} to `ignore_consumers`.",
    ),
    "project": ("A view of project {names} reads a source that is written from it.", "Move that view first."),
    "unexplained_reads": (
        "The feature server had {count:,.0f} reads of it in {total:g} days that no known consumer explains.",
        "Find that client, and give it a feature service.",
    ),
    "no_model": ("Only {names} reads it, and no audited model does, so no retraining can judge it.", ""),
    "child_stays": ("{view} is computed from it, and is {detail}.", ""),
    "unread": ("Nothing registered reads it, and the feature server saw no read in {total:g} days.", ""),
    "declared_unread": ("Nothing known reads it, and its owner says that nothing does: {detail}", ""),
    "unclaimed": (f"Nothing registered reads it, {_NO_TRACE}", ""),
    "unclaimed_children": (f"Only {{names}} reads it, and no feature service reads that, {_NO_TRACE}", ""),
    "unclaimed_child": ("Only {view} reads it, which is unclaimed itself.", ""),
    "usage_gap": ("The usage record does not cover it for all {total:g} days.", ""),
    "no_usage": ("", "Usage data can settle it, or its owner's word in `unread`."),
    # The join
    "unreadable": (_JOIN + "{detail}", ""),
    "disabled": (
        _JOIN + "it is disabled, so Feast serves nothing from it.",
        "Enable it, or take it out of the service.",
    ),
    "aggregated": (_JOIN + "its aggregations cannot be computed, since {detail}.", _SOURCE_OR_TABLE),
    "aggregated_on_demand": (
        _JOIN + "it declares aggregations over the rows of each request, which the labels do not show.",
        f"Keep the windows in a batch or stream view, or in a table behind {_PLAIN_VIEW}",
    ),
    "transformed": (
        _JOIN + "it is transformed as it is materialized, and its code {detail}.",
        _SOURCE_OR_TABLE,
    ),
    "unsettled_values": (
        _JOIN + "it declares aggregations or code, but {detail}, and no online store shows what models get.",
        _CHOOSE_VALUES,
    ),
    "may_be_source": (
        "No online store shows whether models get what {view} declares or its source's values: {detail}.",
        _CHOOSE_VALUES,
    ),
    "may_tumble": ("Nothing shows whether the windows of {view} slide or tumble: {detail}.", _CHOOSE_VALUES),
    "online_unread": (
        "The online store cannot be read ({detail}), so the sources were not compared with what is served.",
        "Audit from where it can be reached.",
    ),
    "served_unseen": (
        "What is served for {view} is pushed or computed, and the online store that would show it cannot be "
        "read ({detail}).",
        _REACH_OR_VOUCH,
    ),
    "written_online": (
        "Code writes {view} straight to the online store ({names}), so its source may not hold what is "
        "served, and that store cannot be read ({detail}).",
        _REACH_OR_VOUCH,
    ),
    "served_raw": (
        "The online store serves {view} with its source's raw values, and not what its aggregations or code "
        "declare.",
        "Mend its materialization or, if models are meant to get raw values, set `views.{view}.values` to "
        "`source`.",
    ),
    "served_undeclared": (
        "For {count} of {total} sampled entities, the online store serves {view} with other values than its "
        "aggregations or code give on its source.",
        "Mend the job that writes it, or the declaration.",
    ),
    "no_definition": (
        _JOIN + "it is a batch or stream view, whose aggregations or code the registry may have dropped, and "
        "its definition was not found.",
        "Run featcost in the repo that defines it.",
    ),
    "late_rows": (
        "For {percent} of the labels, a backfilled row of {view} (created after the label's time) replaces "
        "the value known then.",
        "Set the model's `late_rows` to `ignore` to join what was known, or `use` to join as Feast does.",
    ),
    "key_spelling": (
        _JOIN + "about {percent} of the labels miss it by how they write {column}: {names} where its source "
        "has {detail}.",
        "Write the keys as the source does.",
    ),
    "type_mismatch": (
        _JOIN + "its column {column} is declared {names}, and its source's values ({detail}) are not that.",
        "Mend the source, or the type in its `schema`.",
    ),
    "ttl_skew": (
        "The ttl of {view} hides from {percent} of the labels an older value that the online store would "
        "serve, since Feast applies a ttl only to training data.",
        "Raise the ttl, so that models train on what they are served.",
    ),
    "undeclared_input": (
        "The code of {view} reads {column} without declaring it, so any view of model {model} may be "
        "its input.",
        "List all that it reads in its `sources`.",
    ),
    "parent_in_doubt": ("It is computed from {view}, whose values are in doubt.", ""),
    "empty_join": (
        "Its join is empty: no label meets a row of its source.",
        "Check that the labels' keys and times match its source, and its ttl.",
    ),
    "low_coverage": ("{view} has values for only {names} rows.", ""),
    "keyless_labels": (
        "In the labels, {percent} of the rows have no {column}, or a placeholder for it, so they join "
        "nothing.",
        "",
    ),
    "keyless_rows": (
        "In the source of {view}, {percent} of the rows have no {detail}, so no label can get them.",
        "Fill these in or, if such rows belong to no entity, list the view under `vouch`.",
    ),
    "part_lacks_column": (
        "For {percent} of the labels, the part of the source of {view} that holds their row has no column "
        "{detail}.",
        "Give it that name in every part or, if models were served nothing there, list the view "
        "under `vouch`.",
    ),
    "source_stopped": (
        "The source of {view} was rewritten regularly until {until} and not since, so later labels get stale "
        "values.",
        "",
    ),
    "short_side": (
        "The labels {names} are too few to judge it on: {count} {detail}, where a bound takes {total}.",
        "Repair the source, wait for more labels or, if the values are sound, list the view under `vouch`.",
    ),
    "served_ahead": (
        "The online store serves {view} with newer rows than its source has, which ends on {until}.",
        "If that is more than a lag, write what is served to the source.",
    ),
    "served_otherwise": (
        "For {count} of {total} sampled entities, the online store serves {served}, as when pushes "
        "reach only "
        "the online store or values are transformed on the way.",
        "Write what is served to the source or, if the difference does not matter to models, list the view "
        "under `vouch`.",
    ),
    # Columns
    "column_empty": ("{view}:{column} has no value for any label.", _REPAIR),
    "column_constant": ("{view}:{column} has the same value for every label.", _REPAIR),
    "column_null": ("{view}:{column} is null far more often {when}.", ""),
    "column_filled": ("{view}:{column} is filled with one value {when}.", ""),
    "column_unit": ("{view}:{column} is on another scale {when}, as after a change of unit.", ""),
    "column_respelled": ("{view}:{column} holds other values {when}, as after a change of spelling.", ""),
    "column_frozen": ("{view}:{column} last changed by {since}, and seems to be frozen.", ""),
    "dead_column": ("{view}:{column} is always empty or always the same: its pipeline may be broken.", ""),
    "may_be_category": (
        "{feature} may tell more as a category than as it is stored.",
        "List the columns that the model reads as categories under `categorical`.",
    ),
    "leak": ("{feature} alone all but gives away the target ({detail} {share:.3f}), and may be a leak.", ""),
    "view_leak": ("The columns of {view} together all but give away the target, and may be a leak.", ""),
    "target_copy": (
        "{feature} is a copy of the target, so the model was retrained without it.",
        "If the model does not read it, set `leave_out: [{feature}]`.",
    ),
    "unseen_by_metric": (
        "Its values are the same for every row of a period, so {detail}, which ranks within periods, cannot "
        "see what it adds.",
        "Audit the model with `metric: neg_log_loss`.",
    ),
    # A model's faults, which follow "MODEL cannot be audited:"
    "column_type": (
        "{columns} of a type that the built-in learners cannot read (such as bytes or free text).",
        "If the model does not read {them}, put this line under {model} in featcost.yaml: "
        f"`leave_out: {{detail}}`. If it does, {_ESTIMATOR}",
    ),
    "missing_input": (
        "the values of {names} are in doubt, and without them a needed view may look useless.",
        "Mend that first or, if the model can do without them, set `leave_out: [{names}]`.",
    ),
    "other_target": (
        "the predictions of {detail} fit neither {column} nor its logarithm or square root, so it seems to "
        "be trained for another target. They average {share:.4g}, and the labels {total:.4g}.",
        _CHECK_TARGET,
    ),
    "other_classes": ("{detail} tells {count} classes apart, and {column} has {total}.", _CHECK_TARGET),
    "unrelated_target": (
        "{detail} predicts {column} no better than chance, so it seems to be trained for another target.",
        _CHECK_TARGET,
    ),
    "classes_reversed": (
        "{detail} gives its highest chances to the rows that are negative in {column}.",
        "Check `model` and `target`, or set `positive` to the class that it predicts.",
    ),
    "no_views": ("`leave_out` leaves it no view.", ""),
    "no_score": ("its {detail} is NaN.", "Check the estimator's predictions and the weights."),
    "no_lift": (
        "it does not clearly beat guessing{segment}: its lift in {detail} is {share:.4g}, give or "
        "take {total:.2g}.",
        "",
    ),
    "lift_left_out": (
        "A likely cause is `leave_out`, which may have taken its signal away.",
        "List single columns there, as `view:column`, and only those that the model does not read.",
    ),
    "lift_unexplained": ("", "Check `inputs`, or add labels."),
    "no_rows": (
        "no label rows are left for {detail} once those within the horizon of the next are dropped.",
        "Check `split`, `horizon` and --as-of, or give labels over a longer time.",
    ),
    "few_labels": (_THIN, "Give it {times} labels{smaller}."),
    "few_entities": (_THIN, "Give it {times} entities{smaller}."),
    # Retraining
    "no_column_read": ("No model reads any of its columns.", ""),
    "within_margin": (
        "Retrained without {together}{with_slowed}, {who} {loses_at_most} (margin {margin}).",
        "",
    ),
    "needed": ("{evidence}; the margin is {margin}.", ""),
    "untested": (
        "{costs}, which looks to be inside the margin. But that was only a quick trial after the plan was "
        "chosen, and so confirms nothing.",
        "To confirm it, run `featcost check` on the views to retire and this one view.",
    ),
    "budget_spent": ("{costs}, and earlier retirements have used up the margin.", ""),
    "too_close": (
        "{costs}{decided}; the margin is {margin}. That shows neither that it can go nor that it is needed.",
        "It needs at least `margin: {needs}` or, if it truly loses nothing, {more_rows} the labels.",
    ),
    "no_bound": (
        "In at least one test, {who} does not clearly beat guessing, so no loss can be bounded.",
        "Check the latest labels, or give it more of them.",
    ),
    "set_failed": (
        "It is not clearly needed by itself, but the checked set failed: without all of it, {who} {decider}; "
        "the margin is {margin}.",
        "Check a smaller set.",
    ),
    "set_aside": (SET_ASIDE, ""),
    "too_slow": (
        "The slower schedule of {view} has begun to hurt: {who} {loses} by it, against a margin of {margin}.",
        "Speed it up: run it as often as before.",
    ),
    "read_by_retiring": ("Only `retire` views read it.", "It can go once they have."),
    # Alarms about the registry
    "disabled_but_read": (
        "{view} is disabled but still in {listed}, where every read now fails.",
        "Set `enabled=True`, or take the view out.",
    ),
    "stopped_but_read": (
        "{view} is stopped but still in {listed}, so Feast serves its frozen values without an error.",
        "Set `online=True` and materialize, or take the view out.",
    ),
    "still_charged": (
        "{view} is gone, but the bill for {since} still charges {dollars} a month for {charged_for}.",
        "Stop that job. Until a bill is without it, nothing counts as saved.",
    ),
    "job_still_runs": (
        "{view} is gone, but its job still runs: {names}.",
        "Stop it. Until then, nothing counts as saved.",
    ),
    "disabled_input": (
        "{view} is disabled but {names} is stored from it, which aborts materialization.",
        "Set `enabled=True` on {view}, or disable {names} too.",
    ),
    # Objections to a change, by which `plan` holds it and `diff` refuses it
    "registered_again": ("It was removed, and has been registered again.", ""),
    "superseded": (
        "Run {run} has since confirmed another set, which was not tested with this.",
        "`featcost audit` considers both again.",
    ),
    "not_tested": ("Run {run} did not allow for {some}.", _AUDIT),
    "not_tested_together": ("Run {run} did not test this together with the plan's views.", _AUDIT),
    "model_changed": ("The features of {some} are not those that run {run} tested.", _AUDIT),
    "model_unlisted": (
        "Run {run} audited {some} with it.",
        "featcost.yaml has no such model, but it may still be deployed. List it there or, once it is not "
        "deployed, run `featcost audit` without it. `featcost diff` also takes `--decommissioned MODEL`.",
    ),
    "verify_failed": (
        "Retrained without it, {some} did not pass `featcost verify`.",
        "Retrain and verify again, or keep it with `search.pinned` and run `featcost audit`.",
    ),
    "old_promise": ("Run {run} was made before featcost limited the growth of a model's error.", _AUDIT),
    "pinned_since": ("{model} now pins {some}.", _AUDIT),
    "unconfirmed_for_others": (
        "The latest audit could not confirm it for {some}.",
        "Delete the services that no model uses any more, and run `featcost audit` again.",
    ),
    "reads_seen": ("Run {run} still saw reads of it.", "Find the client, then run `featcost audit` again."),
    "reader_found": ("featcost.yaml says that nothing reads it, but it is read by {some}.", ""),
    "word_withdrawn": ("featcost.yaml no longer says that nothing reads it.", ""),
    "cannot_disable": (
        "It is a label view, which Feast cannot disable, so its owner's word is not enough.",
        "",
    ),
    "only_owners_word": (
        "Only its owner's word says that nothing reads it, and removing it cannot be undone.",
        "Delete it by hand once your rarest job has run without it.",
    ),
    "child_waits": ("{view} is computed from it, and must wait.", ""),
    "trims_off": ("{some} has `trims: false`.", ""),
    "too_stale": ("The schedule passes the `max_staleness` of {view}.", ""),
    "check_failed": ("The check of run {run} did not confirm the columns.", _AUDIT),
    "original_leaves": ("What the columns repeat is being retired.", ""),
    "not_confirmed": ("Run {run} found it `{detail}` for {some}, and it is not in the plan.", _AUDIT),
    "column_not_confirmed": ("Run {run} did not confirm that {some} can do without {column}.", _AUDIT),
    "schedule_not_confirmed": ("Run {run} did not confirm that {some} can do with older values.", _AUDIT),
    # Risks that only `diff` finds
    "still_read": ("It is still read by {some}.", "Move every reader off it first."),
    "read_until_applied": (
        "It is read by {some} until this change is applied.",
        "Apply the change to its readers first, and change the view once their clients have moved.",
    ),
    "has_children": ("It is an input of {some}.", "Retire those first, or with it."),
    "shortened_ttl": (
        "With a shorter ttl, older values become null for {some}.",
        "Add a view with the new ttl, audit the models on it, and move them.",
    ),
    "column_read": (
        "{column} would no longer be there as read by {some}.",
        "Move every reader off it first.",
    ),
    "held": ("The plan holds it.", "{detail}"),
    "skipped_step": ("This skips the plan's step to `{some}`.", "{detail}"),
    "service_in_use": (
        "It still serves {some}.",
        "Apply the new service first, and move each of them to it.",
    ),
    "service_shrinks": (
        "It serves {some}, which would lose {column}.",
        "Add a new service beside it instead.",
    ),
    "reads_switched_off": ("It would read {some}, which is switched off or gone.", ""),
    "not_known_compatible": (
        "It changes {column}, which is not known to be safe for {some}.",
        "Add the new definition beside the old one, and move its readers.",
    ),
    "source_lacks_column": (
        "The source has no column {column}, so values for {some} could not be retrieved or materialized.",
        "Add it to the source first.",
    ),
    "push_needs_column": (
        "Every row that is pushed or streamed would need {column}.",
        "Without it nothing is written for {some}. Have the producers send it first.",
    ),
    "request_grows": (
        "Each request would need {column}, which {some} may not send.",
        "Add a new service instead.",
    ),
    "name_collides": (
        "It would have {column} twice, which fails each read by {some} that does not ask for full feature "
        "names.",
        "Rename the column, or add a new service instead.",
    ),
}
