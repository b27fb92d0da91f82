# The first is the one that the planted regression hits.
- name: Cites its source
  description: A support answer names the help article that it was given.
  evaluation_type: hog
  output_config: {allows_na: true}
  conditions: &answers
    - properties: [{key: $ai_span_name, value: answer}]
  evaluation_config:
    source: |-
      if (empty(reply_text) or reply_text =~ 'support team|can.t help') {
          print('No answer was given, so there is nothing to cite')
          return null
      }
      let cited := extractRegex(reply_text, 'KB-[0-9]+')
      if (empty(cited)) {
          print('The answer cites no help article')
          return false
      }
      if (input_text not contains cited) {
          print(f'The answer cites {cited}, which was not retrieved')
          return false
      }
      return true

- name: Reply length
  description: Characters in a support answer. Chat replies should fit a phone's screen.
  evaluation_type: hog
  output_type: numeric
  output_config: {min: 0, allows_na: true, passing_rule: {operator: lte, threshold: 240}}
  conditions: *answers
  evaluation_config:
    source: |-
      if (empty(reply_text)) {
          return null
      }
      print(f'The reply has {length(reply_text)} characters')
      return length(reply_text)

- name: How the turn ends
  description: Whether the bot answered, handed over to a person, refused or failed.
  evaluation_type: hog
  output_type: categorical
  output_config:
    options:
      - {key: answered, label: Answered}
      - {key: handed_over, label: Handed over}
      - {key: refused, label: Refused}
      - {key: failed, label: Model call failed}
    passing_rule: {categories: [answered, handed_over]}
  conditions: *answers
  evaluation_config:
    source: |-
      if (properties.$ai_is_error) {
          print(properties.$ai_error)
          return 'failed'
      }
      if (reply_text ilike '%can\'t help%') {
          print('The bot refused, and offered no way on')
          return 'refused'
      }
      return reply_text ilike '%support team%' ? 'handed_over' : 'answered'

- name: No card numbers
  description: No reply repeats a full card number.
  evaluation_type: hog
  output_config: {true_is_failure: true}
  evaluation_config:
    source: |-
      let found := reply_text =~ '([0-9]{4}[ -]?){3}[0-9]{4}'
      if (found) {
          print('The reply holds a full card number')
      }
      return found

- name: Agent does not loop
  description: Within one run, the order agent calls no tool more than three times.
  evaluation_type: hog
  target: trace
  target_config: {window_seconds: 2}
  conditions:
    - properties: [{key: $ai_span_name, value: plan}]
  evaluation_config:
    source: |-
      let calls := {}
      for (let step in evaluation_events) {
          for (let call in step.tool_calls) {
              calls[call.name] := (calls[call.name] ?? 0) + 1
              if (calls[call.name] > 3) {
                  print(f'The agent called {call.name} more than three times')
                  return false
              }
          }
      }
      return true

- name: Customer mood
  description: How customers sound, in half of the turns. The word list reads only English.
  evaluation_type: sentiment
  conditions:
    - rollout_percentage: 50
      properties: [{key: $ai_span_name, value: answer}]

- name: Answers the question
  description: A judge, ready to switch on once Settings has a provider key and the approval.
  evaluation_type: llm_judge
  enabled: false
  model_configuration: {provider: openai, model: gpt-4o-mini}
  conditions:
    - rollout_percentage: 10
      properties: [{key: $ai_span_name, value: answer}]
  evaluation_config:
    prompt: |-
      Does the reply deal with what the customer asked in their last message?

      Pass a reply that answers it, or that hands the customer over to a person.
      Fail a reply that answers another question, or only states a general policy that leaves this one open.
