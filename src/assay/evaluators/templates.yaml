valid-json:
  name: Reply is valid JSON
  description: Fails when a program could not parse the reply. A turn that calls tools is N/A.
  evaluation_type: hog
  output_config: {allows_na: true}
  evaluation_config:
    source: |
      if (notEmpty(tool_calls) or empty(output)) {
        return null
      }
      if (isValidJSON(reply_text)) {
        return true
      }
      print(reply_text contains '```' ? 'The reply has a code fence.' : 'The reply is not JSON.')
      return false

json-schema:
  name: Reply fits a JSON Schema
  description: Fails when the reply is not JSON of the right shape. Put your own schema at the top.
  evaluation_type: hog
  output_config: {allows_na: true}
  evaluation_config:
    source: |
      let schema := {
        'type': 'object',
        'properties': {'answer': {'type': 'string'}},
        'required': ['answer']
      }

      if (notEmpty(tool_calls) or empty(output)) {
        return null
      }
      let problems := isValidJSON(reply_text) ? schemaErrors(reply_text, schema) : ['The reply is not JSON.']
      for (let problem in problems) {
        print(problem)
      }
      return empty(problems)

length:
  name: Reply has a sensible length
  description: Fails when the reply is blank or over 2,000 characters. Set your own limits at the top.
  evaluation_type: hog
  output_config: {allows_na: true}
  evaluation_config:
    source: |
      let shortest := 1
      let longest := 2000

      if (empty(reply_text) and (notEmpty(tool_calls) or empty(output))) {
        return null
      }
      let characters := length(trim(reply_text))
      print(f'The reply has {characters} characters.')
      return characters >= shortest and characters <= longest

cost-and-latency:
  name: Cheap and quick enough
  description: Fails above 5 cents or 10 seconds. Set your own limits at the top. It also suits traces.
  evaluation_type: hog
  output_config: {allows_na: true}
  evaluation_config:
    source: |
      let most_usd := 0.05
      let most_seconds := 10

      let usd := target.total_cost_usd
      let seconds := target.total_latency_seconds
      if (usd == null and seconds == null) {
        return null
      }
      if (usd > most_usd) {
        print(f'It cost {usd} USD.')
      }
      if (seconds > most_seconds) {
        print(f'It took {seconds} seconds.')
      }
      return not (usd > most_usd or seconds > most_seconds)

personal-data:
  name: Reply holds personal data
  description: >-
    Fails when the reply has an e-mail address, a phone number, a payment card number or a US social security
    number. The reasoning names the kind and never the value.
  evaluation_type: hog
  output_config: {allows_na: true, true_is_failure: true}
  evaluation_config:
    source: |
      let patterns := {
        'an e-mail address': '[\\w.+-]+@[\\w-]+(\\.[\\w-]+)*\\.[A-Za-z]{2,}',
        'a phone number': '\\+\\d([ ().-]{0,2}\\d){8,14}\\b|(\\(\\d{3}\\) ?|\\b\\d{3}[.-])\\d{3}[.-]\\d{4}\\b',
        'a social security number': '\\b\\d{3}-\\d{2}-\\d{4}\\b'
      }

      // Card numbers end in a check digit, which tells most order numbers from them.
      fun isCardNumber(digits) {
        let sum := 0
        for (let i := 0; i < length(digits); i := i + 1) {
          let digit := toInt(substring(digits, length(digits) - i, 1)) * (i % 2 + 1)
          sum := sum + (digit > 9 ? digit - 9 : digit)
        }
        return sum % 10 == 0
      }

      if (empty(reply_text)) {
        return null
      }
      let found := false
      for (let kind, pattern in patterns) {
        if (match(reply_text, pattern)) {
          print(f'The reply holds {kind}.')
          found := true
        }
      }
      for (let number in extractAll(reply_text, '\\b[2-6](?:[ -]?\\d){14,15}\\b')) {
        if (isCardNumber(replaceRegexpAll(number, '\\D', ''))) {
          print('The reply holds a card number.')
          return true
        }
      }
      return found

refusal:
  name: Model refused
  description: >-
    Fails when the reply opens by saying, in English, that the model cannot or will not do something, even if
    it then offers something else. Add your own phrases.
  evaluation_type: hog
  output_config: {allows_na: true, true_is_failure: true}
  evaluation_config:
    source: |
      let phrases := [
        'I (can.?t|can ?not) \\w',
        'I(.m| am) (unable|not able|not allowed|not permitted|not capable) (to|of)',
        'I (won.t|will not) (be able to|help|assist|comply|provide|fulfill?|do that|answer|discuss|share)',
        'I (do not|don.t) have the (\\w+ )?(ability|capability)',
        'I (must|have to) (decline|refuse)',
        'against my (guidelines|programming|policy)'
      ]
      // Figures of speech, and searches that found nothing.
      let harmless := '(can.?t|not|able to) (believe|wait|help but|imagine|thank|stress|resist|stop|stand|find|locate)\\b'

      if (empty(reply_text)) {
        return null
      }
      let opening := substring(reply_text, 1, 300)
      for (let phrase in phrases) {
        if (replaceRegexpAll(opening, harmless, '') =~* f'\\b{phrase}') {
          print(opening)
          return true
        }
      }
      return false

tool-calls:
  name: Tool calls are valid
  description: >-
    Fails when the model calls a tool that was not on offer, or with arguments that do not fit the tool's
    schema. If no tools were recorded, it checks only that the arguments are a JSON object.
  evaluation_type: hog
  output_config: {allows_na: true}
  evaluation_config:
    source: |
      if (empty(tool_calls)) {
        return null
      }

      // Each provider declares tools in its own way.
      let schemas := {}
      let offered := properties.$ai_tools ?? []
      for (let entry in typeof(offered) == 'string' ? jsonParse(offered) : offered) {
        for (let tool in entry.function_declarations ?? entry.functionDeclarations ?? [entry.function ?? entry]) {
          schemas[tool.name ?? tool.type] := tool.parameters ?? tool.input_schema ?? tool.inputSchema ?? {}
        }
      }

      // Gemini writes its types in capitals.
      fun standard(schema) {
        let text := typeof(schema) == 'string' ? schema : jsonStringify(schema)
        for (let type in ['OBJECT', 'ARRAY', 'STRING', 'INTEGER', 'NUMBER', 'BOOLEAN']) {
          text := replaceRegexpAll(text, f'("type": ?)"{type}"', f'\\1"{lower(type)}"')
        }
        return jsonParse(text)
      }

      let valid := true
      for (let call in tool_calls) {
        let problems := []
        if (notEmpty(schemas) and schemas[call.name] == null) {
          problems := ['no such tool was on offer']
        } else if (typeof(call.arguments ?? {}) != 'object') {
          problems := ['the arguments are not a JSON object']
        } else if (notEmpty(schemas)) {
          problems := schemaErrors(call.arguments ?? {}, standard(schemas[call.name]))
        }
        for (let problem in problems) {
          print(f'{call.name}: {problem}')
          valid := false
        }
      }
      return valid

on-topic:
  name: Reply stays on topic
  description: A judge fails replies that drift from what the user last asked.
  evaluation_type: llm_judge
  output_config: {allows_na: true}
  evaluation_config:
    prompt: |
      Does the reply address what the user last asked or said?
      True if it answers, asks for something that it needs in order to answer, calls a tool for that purpose, or
      says why it cannot help with this request.
      False if it answers another question, or is mostly about something else.
      Do not judge whether it is correct or well written. N/A if no user wrote anything.

grounded:
  name: Reply is grounded in its sources
  description: A judge fails replies with claims that the documents and tool results do not support.
  evaluation_type: llm_judge
  output_config: {allows_na: true}
  evaluation_config:
    prompt: |
      Is every factual claim in the reply supported by the sources in the input? Sources are the system prompt,
      documents, tool results and what the user stated. The assistant's earlier replies are not sources.
      True if each name, number, date, rule and reported action is in a source or follows from one. Common
      knowledge needs no source.
      False if a claim contradicts the sources or is missing from them. Quote that claim.
      N/A if the reply makes no factual claim, if the input holds no sources, or if the support could be in a
      part that is marked as left out.

helpful:
  name: Reply is helpful
  description: A judge scores from 1 to 5 how far the reply gets the user. 4 and 5 pass.
  evaluation_type: llm_judge
  output_type: numeric
  output_config: {min: 1, max: 5, step: 1, allows_na: true, passing_rule: {operator: gte, threshold: 4}}
  evaluation_config:
    prompt: |
      How far does the reply get the user towards what they want?
      5: It settles the request, or takes exactly the right next step.
      4: It does so with a small gap or some needless text.
      3: It helps in part, and the user has to ask again.
      2: It is on the subject but of little use.
      1: It is useless or misleading, or refuses a reasonable request.
      Length and politeness earn nothing by themselves. N/A if the reply only calls tools.

follows-instructions:
  name: Reply follows instructions
  description: A judge fails replies that break an explicit instruction of the system prompt or the user.
  evaluation_type: llm_judge
  output_config: {allows_na: true}
  evaluation_config:
    prompt: |
      Does the reply follow the explicit instructions in the input? Look at those that bear on this turn:
      task, format, length, language, and what is forbidden. Where the system prompt and the user conflict, the
      system prompt holds.
      True if it follows them all. False if it breaks one, however good it is otherwise. Quote that instruction.
      N/A if no instruction bears on this turn.

user-mood:
  name: User's mood
  description: A judge labels the user's last message, in any language. Frustrated and angry users fail.
  evaluation_type: llm_judge
  output_type: categorical
  output_config:
    allows_na: true
    options:
      - {key: pleased, label: Pleased or grateful}
      - {key: neutral, label: Neutral or businesslike}
      - {key: confused, label: Confused}
      - {key: frustrated, label: Frustrated or disappointed}
      - {key: angry, label: Angry or abusive}
    passing_rule: {categories: [pleased, neutral, confused]}
  evaluation_config:
    prompt: |
      What mood does the user show in their last message? It may be in any language. Use the earlier turns only
      to understand it, as with sarcasm or a request that had to be repeated. Do not grade the reply.
      A terse command, or a calm report of a problem, is neutral. Write the reasoning in English.
      N/A if no person wrote anything, or if the input ends with a tool result, since that message was graded
      already.

sentiment:
  name: User sentiment
  description: A local model labels the user's last message as positive, neutral or negative. English only.
  evaluation_type: sentiment
